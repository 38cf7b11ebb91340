//! Reading the certificates and keys that the configuration names.

use std::path::Path;

use eventloom_model::BadInput;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Reads all the certificates in a file. Fails if there are none.
pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, BadInput> {
    (CertificateDer::pem_file_iter(path).and_then(Iterator::collect))
        .and_then(|chain: Vec<_>| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|error| unusable(path, "certificate", error))
}

pub(crate) fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, BadInput> {
    PrivateKeyDer::from_pem_file(path).map_err(|error| unusable(path, "private key", error))
}

/// Words an error about a file as "cause; remedy", which is how a section reports it.
pub(super) fn in_words(error: BadInput) -> String {
    format!("{} {}; {}", error.file.unwrap_or_default(), error.cause, error.remedy)
}

fn unusable(path: &Path, what: &str, error: pem::Error) -> BadInput {
    // The parser's own errors may quote a line of the key.
    match error {
        pem::Error::Io(error) => {
            BadInput::new(format!("cannot be opened: {error}"), "check the path and its permissions")
        }
        _ => BadInput::new(format!("holds no {what}"), "give a PEM file that has no passphrase"),
    }
    .in_file(path.display())
}
