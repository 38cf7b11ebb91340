//! A password or a token. The configuration says only where it is, and nothing prints it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

/// A secret's value. Deserializing one reads a file or a variable, so it must never be part of a caller's input.
#[derive(Clone)]
pub struct Secret(String);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    File(PathBuf),
    Env(String),
}

impl Secret {
    pub(super) fn given(text: String) -> Self {
        Self(text)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own error would quote a secret that was written in place.
        let origin = Origin::deserialize(deserializer).map_err(|_| {
            de::Error::custom(
                r#"a secret cannot be written in the configuration; write { file = "PATH" } or { env = "VARIABLE" }"#,
            )
        })?;
        let text = match origin {
            Origin::File(path) => std::fs::read_to_string(&path).map_err(|error| {
                format!("{} cannot be read: {error}; check the path and its permissions", path.display())
            }),
            Origin::Env(name) => std::env::var(&name)
                .map_err(|_| format!("the variable {name} is not set; set it to the secret")),
        };
        match text.map_err(de::Error::custom)?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(de::Error::custom("the secret is empty; put it in that file or variable")),
            text => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
