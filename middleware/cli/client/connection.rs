//! Which server a command calls, and with which token and certificates.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use eventloom_model::BadInput;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Url, redirect};

use super::{Client, broken};
use crate::failure::Failure;
use crate::files::unreadable;

/// How long a server may be silent before the call times out. A live feed sends a comment every 15 seconds.
const PATIENCE: Duration = Duration::from_secs(120);
const CONNECTING: Duration = Duration::from_secs(10);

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
