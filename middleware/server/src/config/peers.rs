//! Named connections to other servers. A token is sent only to the address that is configured with it.

use std::path::PathBuf;

use reqwest::header::HeaderValue;
use reqwest::{Certificate, Url};
use serde::Deserialize;

use super::Secret;

#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct PeerSection {
    pub(crate) url: Url,
    pub(crate) token: Option<Secret>,
    /// Certificates to trust instead of the system's.
    pub(crate) certificates: Option<Vec<Certificate>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: String,
    token: Option<Secret>,
    ca: Option<PathBuf>,
}

impl PeerSection {
    /// The error is worded "cause; remedy", and never quotes the address.
    pub(crate) fn at(address: &str) -> Result<Self, String> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("`url` is not a server's address; write it like https://east.example:7878")?;
        if url.authority().contains('@') || url.query().is_some() || url.fragment().is_some() {
            return Err(
                "`url` holds credentials or a query; give a token as `token` in a [peers.NAME] section"
                    .into(),
            );
        }
        Ok(Self { url, token: None, certificates: None })
    }
}

impl TryFrom<Written> for PeerSection {
    type Error = String;

    fn try_from(Written { url, token, ca }: Written) -> Result<Self, String> {
        if token.as_ref().is_some_and(|token| HeaderValue::from_str(token.expose()).is_err()) {
            return Err("`token` is not one line of text; put just the token in its file or variable".into());
        }
        let read = |path: PathBuf| {
            let found = std::fs::read(&path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            found.filter(|found| !found.is_empty()).ok_or_else(|| {
                format!("no certificate can be read from {}; give a PEM file as `ca`", path.display())
            })
        };
        Ok(Self { token, certificates: ca.map(read).transpose()?, ..Self::at(&url)? })
    }
}
