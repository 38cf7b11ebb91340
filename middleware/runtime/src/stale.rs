//! Which checkpoints have to be stored with the next outputs.

use std::collections::BTreeSet;

use eventloom_model::ServiceId;

/// The checkpoints that a restart could not work out from older ones.
#[derive(Default)]
pub(crate) struct Stale {
    pub sources: BTreeSet<ServiceId>,
    pub instances: BTreeSet<usize>,
    /// The instances whose timelines have something new to store.
    pub timelines: BTreeSet<usize>,
}
