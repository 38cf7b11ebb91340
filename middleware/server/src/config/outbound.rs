//! The section `[outbound]`: the certificates that the server's own HTTPS calls trust.

use std::path::PathBuf;

use reqwest::Certificate;
use serde::{Deserialize, Deserializer, de};

use super::pem;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OutboundSection {
    /// Certificates to trust in addition to the system's.
    #[serde(deserialize_with = "authorities")]
    pub(crate) ca: Vec<Certificate>,
}

fn authorities<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Certificate>, D::Error> {
    let found = pem::certificates(&PathBuf::deserialize(deserializer)?);
    let found = found.map_err(|error| de::Error::custom(pem::in_words(error)))?;
    found.iter().map(|one| Certificate::from_der(one).map_err(de::Error::custom)).collect()
}
