//! The commands that call a running server, and what they share.

pub mod backup;
pub mod cluster;
mod connection;
pub mod escalations;
pub mod export;
mod import;
pub mod peers;
pub mod publish;
pub mod replay;
pub mod requests;
pub mod services;
mod show;
pub mod site;
pub mod watch;

use std::io;
use std::path::Path;
use std::time::Duration;

use eventloom_model::BadInput;
use eventloom_retry::{Policy, retry_after};
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;

use crate::failure::Failure;
use crate::files;
use connection::Connection;

/// How often a call is repeated while the server answers 429.
const RETRIES: usize = 30;
const RETRYING: Policy = Policy { first: Duration::from_millis(250), longest: Duration::from_secs(1) };
/// Routes that the server's remedies name, and the commands that call them.
const COMMANDS: [(&str, &str); 2] = [
    ("PUT /api/v1/requests/NAME", "eventloom requests edit NAME FILE"),
    ("PUT /api/v1/escalations/", "eventloom escalations replace "),
];

pub struct Client {
    http: reqwest::blocking::Client,
    base: Url,
}

impl Client {
    /// A call to the route `/api/v1/` with these segments after it. Each is percent-encoded.
    pub fn call(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("an http URL has a path")
            .pop_if_empty()
            .extend(["api", "v1"])
            .extend(segments);
        self.http.request(method, url)
    }

    pub fn get(&self, segments: &[&str]) -> Result<Value, Failure> {
        json(self.call(Method::GET, segments))
    }

    /// Sends a file or, for `-`, standard input. The server's warnings go to standard error.
    pub fn upload(&self, method: Method, segments: &[&str], path: &Path) -> Result<Value, Failure> {
        upload(self.call(method, segments), path, |bytes| bytes)
    }
}

/// Sends a file as the body of a call, once `amend` has seen it.
fn upload(
    call: RequestBuilder,
    path: &Path,
    amend: impl FnOnce(Vec<u8>) -> Vec<u8>,
) -> Result<Value, Failure> {
    let call = call.header(CONTENT_TYPE, files::media_type(path)).body(amend(files::read(path)?));
    let reply = json(call).map_err(|failure| failure.in_file(path))?;
    show::warnings(path, &reply);
    Ok(reply)
}

/// Sends a call, and retries while the server is busy. An error reply becomes a failure with its exit status.
pub fn send(mut call: RequestBuilder) -> Result<Response, Failure> {
    let (mut retries, mut backoff) = (0..RETRIES, RETRYING.backoff());
    loop {
        let again = call.try_clone();
        let response = call.send().map_err(broken)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let is_busy = response.status() == StatusCode::TOO_MANY_REQUESTS;
        let Some(again) = again.filter(|_| is_busy && retries.next().is_some()) else {
            return Err(refusal(response));
        };
        std::thread::sleep(backoff.delay(retry_after(|name| response.headers().get(name)?.to_str().ok())));
        call = again;
    }
}

pub fn json(call: RequestBuilder) -> Result<Value, Failure> {
    send(call)?.json().map_err(broken)
}

fn with_query(call: RequestBuilder, name: &str, value: &str) -> Result<RequestBuilder, Failure> {
    let (http, request) = call.build_split();
    let mut request = request.map_err(broken)?;
    request.url_mut().query_pairs_mut().append_pair(name, value);
    Ok(RequestBuilder::from_parts(http, request))
}

fn refusal(response: Response) -> Failure {
    let status = response.status();
    let problem: Value = response.json().unwrap_or_default();
    let (Some(detail), Some(remedy)) = (problem["detail"].as_str(), problem["remedy"].as_str()) else {
        return io::Error::other(format!("the server answers {status}\n  help: check --server")).into();
    };
    let remedy =
        COMMANDS.iter().fold(remedy.to_owned(), |text, (route, command)| text.replace(route, command));
    match status.as_u16() {
        422 if problem["reasons"].is_array() => Failure::NoPlanOnServer(detail.to_owned()),
        400 | 404 | 406 | 409 | 412 | 413 | 415 | 422 => BadInput::new(detail, remedy).into(),
        401 | 403 => {
            let message = format!(
                "{detail}\n  help: give a token that may do this, in EVENTLOOM_TOKEN or with --token-file"
            );
            io::Error::new(io::ErrorKind::PermissionDenied, message).into()
        }
        _ => io::Error::other(BadInput::new(detail, remedy)).into(),
    }
}

fn broken(error: reqwest::Error) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let server = error.url().map_or("the server".to_owned(), |url| url.origin().ascii_serialization());
    let remedy = "check that it is running, and check --server and --ca-file";
    io::Error::other(format!("no answer from {server}: {cause}\n  help: {remedy}")).into()
}
