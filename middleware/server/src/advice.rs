//! Advice for connection failures, which the libraries' errors do not include.

/// Advice, keyed by a substring of the error. The MQTT, NATS and HTTP clients each wrap the same TLS errors in their
/// own types.
const ADVICE: [(&str, &str); 10] = [
    (
        "UnknownIssuer",
        "its certificate is not from a trusted authority; give that authority's certificate as `ca`",
    ),
    (
        "CaUsedAsEndEntity",
        "it presents a CA certificate as its own; give it one with `basicConstraints=CA:FALSE`",
    ),
    (
        "UnsupportedCertVersion",
        "its certificate is X.509 v1; issue it again with a `subjectAltName`, which makes it v3",
    ),
    (
        "not valid for",
        "its certificate needs the host of the address as a `subjectAltName`, with `DNS:` or `IP:`",
    ),
    ("CertificateRequired", "it requires a client certificate; for a broker, set `certificate` and `key`"),
    ("UnknownCA", "it does not trust the authority of the client `certificate`"),
    ("NotAuthorized", LOGIN),
    ("BadUserNamePassword", LOGIN),
    ("onnection reset", SCHEME),
    ("Incorrect packet format", SCHEME),
];
const LOGIN: &str = "check the user name and the password, and what the broker allows that user";
const SCHEME: &str =
    "if this persists, check that the address's scheme suits that port: plain, TLS or WebSocket";

/// The error's text, with the advice for it if there is any.
pub(crate) fn with_advice(error: impl ToString) -> String {
    let text = error.to_string();
    match ADVICE.iter().find(|(sign, _)| text.contains(sign)) {
        Some((_, advice)) => format!("{text}: {advice}"),
        None => text,
    }
}
