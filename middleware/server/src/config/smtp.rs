//! The section `[smtp.NAME]`: a mail server that subscriptions can name.

use std::net::IpAddr;
use std::path::PathBuf;

use lettre::message::Mailbox;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, Tokio1Executor};
use reqwest::Url;
use serde::Deserialize;

use super::{Secret, pem};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct MailServer {
    pub(crate) from: Mailbox,
    host: String,
    port: u16,
    tls: Tls,
    login: Option<Credentials>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: String,
    from: String,
    username: Option<String>,
    password: Option<Secret>,
    ca: Option<PathBuf>,
    /// Whether `smtp://` must upgrade to TLS. By default it must, unless the server is on this machine.
    starttls: Option<bool>,
}

impl TryFrom<Written> for MailServer {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        const NO_SERVER: &str =
            "`url` is not a mail server's address; write smtp://HOST:PORT or smtps://HOST:PORT";
        let url =
            Url::parse(&written.url).ok().filter(|url| !url.authority().contains('@')).ok_or(NO_SERVER)?;
        let host = url.host_str().ok_or(NO_SERVER)?.trim_matches(['[', ']']).to_owned();
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let parameters = || {
            let mut builder = TlsParameters::builder(host.clone());
            for one in written
                .ca
                .as_deref()
                .map(pem::certificates)
                .transpose()
                .map_err(pem::in_words)?
                .unwrap_or_default()
            {
                builder = builder.add_root_certificate(
                    Certificate::from_der(one.to_vec()).map_err(|error| error.to_string())?,
                );
            }
            builder.build_rustls().map_err(|error| error.to_string())
        };
        let (tls, usual_port) = match url.scheme() {
            "smtps" => (Tls::Wrapper(parameters()?), 465),
            "smtp" if written.starttls.unwrap_or(!is_local) => (Tls::Required(parameters()?), 587),
            "smtp" => (Tls::None, 25),
            _ => return Err(NO_SERVER.into()),
        };
        let login = match (written.username, written.password) {
            (None, None) => None,
            (Some(_), Some(_)) if matches!(tls, Tls::None) && !is_local => {
                return Err("the password would be sent unencrypted; remove `starttls = false`".into());
            }
            (Some(name), Some(password)) => Some(Credentials::new(name, password.expose().to_owned())),
            _ => return Err("`username` and `password` go together; give both".into()),
        };
        let from =
            written.from.parse().map_err(|_| "`from` is not an address; write it like alarms@example.org")?;
        Ok(Self { from, port: url.port().unwrap_or(usual_port), host, tls, login })
    }
}

impl MailServer {
    pub(crate) fn transport(&self) -> AsyncSmtpTransport<Tokio1Executor> {
        let builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&self.host);
        let builder = builder.port(self.port).tls(self.tls.clone());
        self.login.iter().cloned().fold(builder, |builder, login| builder.credentials(login)).build()
    }
}
