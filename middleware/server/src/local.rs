//! Using a server from its own process, as the demo does.

use eventloom_connectors::{Format, Mapping, Message};
use eventloom_model::{Request, Timestamp};
use eventloom_semantic::Written;

use crate::caller::Caller;
use crate::documents::Kind;
use crate::ingest::Origin;
use crate::parts::Parts;
use crate::{Denied, Tally, wall_clock};

/// An in-process client of the server. Its methods block.
#[derive(Clone)]
pub struct LocalClient(Parts);

impl LocalClient {
    pub(crate) fn new(parts: Parts) -> Self {
        Self(parts)
    }

    pub fn register(&self, bytes: &[u8], kind: Kind) -> Result<Written, Denied> {
        self.0.control.register(bytes, kind)
    }

    /// Starts all the requests or none.
    pub fn submit(&self, requests: &[Request]) -> Result<(), Denied> {
        self.0.control.submit(requests, false).map(drop)
    }

    /// Takes flat rows of readings.
    pub fn post_events(&self, body: &[u8]) -> Result<Tally, Denied> {
        let message = Message { body, arrival: Some(wall_clock()), ..Message::default() };
        self.0
            .ingest
            .post_message(&Origin::new("http", Caller::local()), message, &Mapping::default())?
            .wait()
    }

    /// Takes quality updates in JSON.
    pub fn post_updates(&self, body: &[u8]) -> Result<Tally, Denied> {
        self.0.ingest.post_updates(&Caller::local(), body, Some(Format::Json), None)
    }

    /// Advances a demo's clock to a time in the past. With None it follows the wall clock from then on.
    pub fn hold_clock(&self, time: Option<Timestamp>) {
        self.0.load.sample();
        self.0.driver.clock().hold(time);
    }
}
