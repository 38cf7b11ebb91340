//! Forwarding as a measure against overload.

use eventloom_model::{BadInput, Name};

use crate::node::Node;

impl Node {
    pub(super) fn check_forwarding(&self, _peer: Option<&Name>) -> Result<(), BadInput> {
        Err(BadInput::new("no peer takes this request", "choose another strategy"))
    }

    pub(super) fn begin_forwarding(&mut self, _request: &Name, _peer: Option<Name>, _share: f64) {}

    pub(super) fn end_forwarding(&mut self, _request: &Name) {}

    /// Set `relief.is_stale` when this changes.
    pub(super) fn runs_elsewhere(&self, _instance: usize) -> bool {
        false
    }
}
