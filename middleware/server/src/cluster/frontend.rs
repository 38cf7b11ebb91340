//! A gateway's frontend in a real process: the HTTP API and, in the leader, the sources and the subscriptions.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::serving::Frontend;
use super::writer::Writer;
use crate::delivery::Outbox;
use crate::inputs::Supervisor;
use crate::parts::{Duties, Parts};
use crate::{Config, Dashboard, block_in_place, http};

/// The outbox gets this long to store its cursors.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct NetworkFrontend {
    pub config: Arc<Config>,
    pub dashboard: Arc<Dashboard>,
    /// None while it has no driver.
    pub routes: watch::Sender<Option<Router>>,
}

pub(super) struct Term {
    duties: JoinSet<()>,
    sources: Option<Supervisor>,
    outbox: Arc<Outbox>,
    ending: watch::Sender<bool>,
}

impl Frontend for NetworkFrontend {
    type Term = Term;

    fn open(&self, parts: &Parts, writer: Arc<Writer>, claim: Option<u64>) -> io::Result<Term> {
        let (driver, runtime, config) = (parts.driver.clone(), Handle::current(), &self.config);
        std::thread::Builder::new().name("committer".into()).spawn(super::vital(move || {
            while let Some(outgoing) = driver.next_outgoing() {
                runtime.block_on(writer.store(&driver, outgoing));
            }
        }))?;
        let (mut duties, (ending, ended)) = (JoinSet::new(), watch::channel(false));
        let own = block_in_place(|| Duties::new(parts, config));
        let api =
            http::Api::new(parts.clone(), config.clone(), own.clone(), ended, self.dashboard.clone(), None);
        duties.spawn(parts.load.clone().run());
        if let (Some(claim), Some(gateway)) = (claim, &parts.gateway) {
            block_in_place(|| own.start(parts, config, &mut duties));
            duties.spawn(gateway.relay().clone().keep_answering(claim, api.clone().relayed_routes()));
        }
        let sources = claim.map(|_| Supervisor::start(parts.inputs.clone(), config.clone()));
        self.routes.send_replace(Some(api.routes()));
        Ok(Term { duties, sources, outbox: own.outbox, ending })
    }

    async fn close(&self, Term { duties, sources, outbox, ending }: Term, is_stopping: bool) {
        // A leader that has been replaced releases the sources at once.
        if let Some(sources) = sources.filter(|_| is_stopping) {
            sources.stop().await;
        }
        drop(duties);
        _ = timeout(FAREWELL, tokio::task::spawn_blocking(move || outbox.stop())).await;
        // Its live feeds end, and their readers resume at the next driver.
        ending.send_replace(true);
    }

    fn withdraw(&self) {
        self.routes.send_replace(None);
    }
}
