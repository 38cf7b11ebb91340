//! Another server's requests as complex services here.

use eventloom_model::{Duration, Name, ServiceId, Status, Timestamp};

use crate::node::Node;
use crate::progress::{Pacing, Progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Import {
    /// That of its request. Our own later requests are junior to it.
    pub seniority: u32,
    /// Whether its server imports in turn, so that it could come to rest on one of ours.
    pub imports: bool,
    /// How long its server can hang before we know.
    pub timeout: Duration,
}

impl Import {
    /// The seniority by which it is kept from our older requests.
    pub(crate) fn bar(self) -> Option<u32> {
        self.imports.then_some(self.seniority)
    }
}

impl Node {
    /// For a service that the next descriptions will add: plans are made with it at once.
    pub fn expect_import(&mut self, service: Name, import: Import) {
        self.expected.insert(service, import);
    }

    /// For one that is there, each time its server is reached.
    pub fn handle_import(&mut self, id: ServiceId, import: Import) {
        let source = &mut self.sources[id.index()];
        // The matches that have been waiting for us say nothing of its latency.
        source.excused = self.now;
        let progress = source.pacing.as_ref().map_or(Progress::NONE, |pacing| pacing.progress);
        self.set_pacing(id, Pacing { progress, import: Some(import) });
    }

    /// Whether it could now be resting on a request that may use it. It must then be registered anew.
    pub fn could_feed_itself(&self, id: ServiceId, import: Import) -> bool {
        let source = &self.sources[id.index()];
        let mut briefs = source.watchers.union(&source.holders).map(|user| &self.instances[*user].plan.brief);
        briefs.any(|brief| self.catalog.would_bar(id, import.bar(), brief))
    }

    /// `is_news` is false where its whole server has gone or come, which is one incident.
    pub fn handle_import_status(&mut self, now: Timestamp, id: ServiceId, status: Status, is_news: bool) {
        self.move_to(now);
        if self.sources[id.index()].health.down == (status == Status::Down) {
            return;
        }
        let said = self.outputs.len();
        self.set_status(id, status, None);
        if !is_news {
            self.outputs.truncate(said);
        }
        self.wake_readers(id);
    }
}
