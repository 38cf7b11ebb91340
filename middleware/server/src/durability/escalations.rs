//! Storing the operators' escalations. The controller makes its own anew after a restart.

use std::io;

use eventloom_model::Timestamp;
use eventloom_node::{Escalation, Node};
use serde::{Deserialize, Serialize};

use super::Documents;
use super::stored::{self, ESCALATIONS, LAST_ESCALATION, SERVER};
use crate::driver::Core;
use crate::wire::escalations::Order;

#[derive(Serialize, Deserialize)]
struct StoredEscalation {
    order: Order,
    paused: bool,
    since: i64,
}

impl Core {
    /// Takes a document that another process has stored or, with None, deleted.
    pub(crate) fn follow_escalation(&mut self, (key, text): (&str, Option<&str>)) -> io::Result<()> {
        self.node.follow_escalation(stored::parse(key, key)?, text.map(|text| read(key, text)).transpose()?);
        Ok(())
    }

    pub(crate) fn store_escalations(&mut self) {
        while let Some((id, escalation)) = self.node.poll_escalation() {
            let form = |one: &Escalation| StoredEscalation {
                order: Order::of(one),
                paused: one.is_paused,
                since: one.since.0,
            };
            let text = escalation.map(|one| stored::text(&form(one)));
            self.put(ESCALATIONS, &id.to_string(), text);
            self.put(SERVER, LAST_ESCALATION, Some(self.node.last_escalation().to_string()));
        }
    }
}

fn read(key: &str, text: &str) -> io::Result<Escalation> {
    let StoredEscalation { order, paused, since } = stored::parse(key, text)?;
    let (target, measure) =
        order.target().and_then(|target| Ok((target, order.measure()?))).map_err(io::Error::other)?;
    Ok(Escalation {
        id: key.parse().map_err(io::Error::other)?,
        target,
        measure,
        is_paused: paused,
        is_automatic: false,
        since: Timestamp(since),
        detail: String::new(),
    })
}

pub(super) fn recover(documents: &Documents, node: &mut Node) -> io::Result<()> {
    let escalations =
        documents.table(ESCALATIONS).map(|(key, text)| read(key, text)).collect::<io::Result<_>>()?;
    let last = documents.get(SERVER, LAST_ESCALATION).map(|last| stored::parse(LAST_ESCALATION, last));
    node.restore_escalations(escalations, last.transpose()?.unwrap_or(0));
    Ok(())
}
