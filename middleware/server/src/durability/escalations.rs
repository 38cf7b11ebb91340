//! Storing the operators' escalations. The controller makes its own anew after a restart.

use std::io;

use eventloom_model::{BadInput, Timestamp};
use eventloom_runtime::{Escalation, Node};
use serde::{Deserialize, Serialize};

use super::Documents;
use super::stored::{self, ESCALATIONS, LAST_ESCALATION, SERVER};
use crate::wire::escalations::Order;
use crate::worker::Pending;

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredEscalation {
    order: Order,
    paused: bool,
    since: i64,
}

/// Applies a document that another process has stored or, with None, deleted.
pub(crate) fn follow(node: &mut Node, (key, text): (&str, Option<&str>)) -> io::Result<()> {
    node.overload()
        .follow_escalation(stored::parse(key, key)?, text.map(|text| read(key, text)).transpose()?);
    Ok(())
}

pub(crate) fn store(node: &mut Node, pending: &mut Pending) {
    while let Some((id, escalation)) = node.overload().poll_escalation() {
        let text = escalation.map(|one| stored::text(&StoredEscalation::of(one)));
        pending.put(ESCALATIONS, &id.to_string(), text);
        pending.put(SERVER, LAST_ESCALATION, Some(node.accounts().last_escalation().to_string()));
    }
}

impl StoredEscalation {
    pub fn of(one: &Escalation) -> Self {
        Self { order: Order::of(one), paused: one.is_paused, since: one.since.0 }
    }

    pub fn escalation(&self, id: u64) -> Result<Escalation, BadInput> {
        Ok(Escalation {
            id,
            target: self.order.target()?,
            measure: self.order.measure()?,
            is_paused: self.paused,
            is_automatic: false,
            since: Timestamp(self.since),
            detail: String::new(),
        })
    }
}

fn read(key: &str, text: &str) -> io::Result<Escalation> {
    let stored: StoredEscalation = stored::parse(key, text)?;
    stored.escalation(key.parse().map_err(io::Error::other)?).map_err(io::Error::other)
}

pub(super) fn recover(documents: &Documents, node: &mut Node) -> io::Result<()> {
    let escalations =
        documents.table(ESCALATIONS).map(|(key, text)| read(key, text)).collect::<io::Result<_>>()?;
    let last = documents.get(SERVER, LAST_ESCALATION).map(|last| stored::parse(LAST_ESCALATION, last));
    node.overload().restore_escalations(escalations, last.transpose()?.unwrap_or(0));
    Ok(())
}
