//! A private certificate authority, made with openssl.

use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::program::folder;

/// It has signed `server.pem` for loopback, and `client.pem`. Each has a `.key`, and its own is `ca.pem`.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let authority = Self(folder(&[]));
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                      -addext subjectAltName=DNS:localhost,IP:127.0.0.1";
        for (name, extra) in [("ca", ""), ("server", signed), ("client", signed)] {
            let arguments = format!(
                "req -x509 -nodes -newkey rsa:2048 -subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"
            );
            let made =
                Command::new("openssl").current_dir(&authority.0).args(arguments.split_whitespace()).output();
            assert!(made.expect("openssl is installed").status.success());
        }
        authority
    }

    /// Puts its folder in the place of each `@`.
    pub fn fill(&self, text: &str) -> String {
        text.replace('@', self.0.path().to_str().unwrap())
    }

    pub fn server_config(&self) -> ServerConfig {
        let certificate = CertificateDer::from_pem_file(self.fill("@/server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.fill("@/server.key")).unwrap();
        let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        builder.with_single_cert(vec![certificate], key).unwrap()
    }
}
