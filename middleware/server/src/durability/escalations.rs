//! Storing the operators' escalations. The controller makes its own anew after a restart.

use std::io;

use eventloom_model::Timestamp;
use eventloom_node::{Escalation, Node};
use eventloom_storage::Storage;
use serde::{Deserialize, Serialize};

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

pub(super) fn recover(storage: &Storage, node: &mut Node) -> io::Result<()> {
    let one = |(key, text): (String, String)| {
        let StoredEscalation { order, paused, since } = serde_json::from_str(&text)?;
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
    };
    let escalations = storage.documents(ESCALATIONS)?.into_iter().map(one).collect::<io::Result<_>>()?;
    let last = storage.document(SERVER, LAST_ESCALATION)?.map(|last| last.parse()).transpose();
    node.restore_escalations(escalations, last.map_err(io::Error::other)?.unwrap_or(0));
    Ok(())
}
