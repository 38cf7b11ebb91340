//! Forwarding as a measure against overload.

use eventloom_model::{BadInput, Name};

use crate::node::Node;

impl Node {
    pub(super) fn check_forwarding(&self, peer: Option<&Name>) -> Result<(), BadInput> {
        if self.hosts().any(|host| peer.is_none_or(|peer| peer == host)) {
            return Ok(());
        }
        if self.assignment.is_some() {
            let cause = peer.map_or("no worker is up".into(), |peer| format!("no worker \"{peer}\" is up"));
            return Err(BadInput::new(cause, "name one of the workers at /api/v1/cluster"));
        }
        let cause = peer.map_or("no peer takes instances now".into(), |peer| {
            format!("\"{peer}\" takes no instances now")
        });
        Err(BadInput::new(
            cause,
            "add one with `eventloom peers add --forward`, or see its `refusal` at /api/v1/peers",
        ))
    }
}
