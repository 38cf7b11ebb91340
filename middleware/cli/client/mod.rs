//! The commands that call a running server, and what they share.

pub mod backup;
pub mod cluster;
pub mod escalations;
mod import;
pub mod peers;
pub mod publish;
pub mod replay;
pub mod requests;
pub mod services;
mod show;
pub mod watch;

use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use eventloom_model::BadInput;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde_json::Value;

use crate::failure::Failure;
use crate::inputs::{extension, unreadable};

/// How long a server may say nothing. A live feed sends a comment every 15 seconds.
const PATIENCE: Duration = Duration::from_secs(120);
const CONNECTING: Duration = Duration::from_secs(10);
/// How often a call is repeated while the server answers 429, and the longest pause in seconds.
const RETRIES: usize = 30;
const LONGEST_PAUSE: u64 = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The server's address [default: the variable EVENTLOOM_URL, or http://127.0.0.1:7878]
    #[arg(long, value_name = "URL", global = true)]
    server: Option<String>,
    /// A file that holds the token [default: the token in the variable EVENTLOOM_TOKEN]
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust, in place of the system's
    #[arg(long, value_name = "FILE", global = true)]
    ca_file: Option<PathBuf>,
}

pub struct Client {
    http: reqwest::blocking::Client,
    base: Url,
}

impl Connection {
    pub fn open(&self) -> Result<Client, Failure> {
        let base = self.url()?;
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let headers = HeaderMap::from_iter(self.token()?.map(|token| (AUTHORIZATION, token)));
        if !headers.is_empty() && !is_local && base.scheme() == "http" {
            eprintln!("warning: the token crosses the network in the clear; use https");
        }
        let mut builder = (reqwest::blocking::Client::builder().default_headers(headers))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECTING)
            .timeout(PATIENCE);
        if is_local {
            builder = builder.no_proxy();
        }
        if let Some(path) = &self.ca_file {
            let pem = std::fs::read(path).map_err(|error| unreadable(path, &error))?;
            let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_only(certificates.ok_or_else(|| {
                BadInput::new("holds no certificate", "give a PEM file").in_file(path.display())
            })?);
        } else if base.scheme() == "http" {
            // A system that has no certificates can still call a server that has no TLS.
            builder = builder.tls_certs_only([]);
        }
        Ok(Client { http: builder.build().map_err(broken)?, base })
    }

    fn url(&self) -> Result<Url, BadInput> {
        let text = self.server.clone().or_else(|| variable("EVENTLOOM_URL"));
        let text = text.unwrap_or_else(|| eventloom_server::Config::default().server.listen.to_string());
        let url = Url::parse(&if text.contains("://") { text } else { format!("http://{text}") }).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'))
            .ok_or_else(|| {
                let remedy =
                    "write it like https://events.example:7878, and put the token in EVENTLOOM_TOKEN";
                BadInput::new("the server's address is not a plain http or https URL", remedy)
            })
    }

    fn token(&self) -> Result<Option<HeaderValue>, BadInput> {
        let text = match &self.token_file {
            Some(path) => Some(std::fs::read_to_string(path).map_err(|error| unreadable(path, &error))?),
            None => variable("EVENTLOOM_TOKEN"),
        };
        let Some(text) = text else { return Ok(None) };
        let mut header =
            HeaderValue::try_from(format!("Bearer {}", text.trim_start_matches('\u{feff}').trim()))
                .map_err(|_| BadInput::new("the token is not one line of text", "give just the token"))?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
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
        self.upload_with(method, segments, path, |bytes| bytes)
    }

    fn upload_with(
        &self,
        method: Method,
        segments: &[&str],
        path: &Path,
        amend: impl FnOnce(Vec<u8>) -> Vec<u8>,
    ) -> Result<Value, Failure> {
        let mut bytes = Vec::new();
        open(path)?.read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
        let call = self.call(method, segments).header(CONTENT_TYPE, media_type(path)).body(amend(bytes));
        let reply = json(call).map_err(|failure| failure.in_file(path))?;
        for warning in show::items(&reply["warnings"]) {
            eprintln!("warning: {}: {}", path.display(), show::text(warning));
        }
        Ok(reply)
    }
}

/// Waits for as long as the server says that it is busy. A refusal becomes a failure with its exit status.
pub fn send(mut call: RequestBuilder) -> Result<Response, Failure> {
    let mut retries = 0..RETRIES;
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
        let pause = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        std::thread::sleep(Duration::from_secs(pause.unwrap_or(1).min(LONGEST_PAUSE)));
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
    match status.as_u16() {
        422 if problem["reasons"].is_array() => Failure::NoPlanOnServer(detail.to_owned()),
        400 | 404 | 406 | 409 | 413 | 415 | 422 => BadInput::new(detail, remedy).into(),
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

fn open(path: &Path) -> Result<Box<dyn Read + Send>, BadInput> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(std::fs::File::open(path).map_err(|error| unreadable(path, &error))?))
}

/// The server works out for itself what has no telling extension.
fn media_type(path: &Path) -> &'static str {
    match extension(path).as_str() {
        "csv" | "tsv" | "tab" => "text/csv",
        "json" | "jsonl" | "ndjson" => "application/json",
        "ttl" | "n3" => "text/turtle",
        "nt" => "application/n-triples",
        "rdf" | "owl" => "application/rdf+xml",
        "senml" => "application/senml+json",
        "rq" | "sparql" | "rspql" | "csparql" => "application/sparql-query",
        "jsonld" => "application/ld+json",
        _ => "application/octet-stream",
    }
}
