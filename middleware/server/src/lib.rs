//! The tokio driver and the HTTP API.
