//! Changing requests: the slow work is done first, and the node is locked only to install the result.

use std::io;
use std::sync::Arc;

use eventloom_model::{BadInput, Request};
use eventloom_planner::{Options, Reader};
use eventloom_runtime::Rejected;

use super::{Control, require_none};
use crate::durability::stored::{StoredRequest, damaged, parse};
use crate::durability::{REQUESTS, request_text};
use crate::readers::{Readers, schemas_with};
use crate::worker::Core;
use crate::{BrokenReader, Denied};

/// The most instances that are drafted, installed or ended each time the core is locked.
const SLICE: usize = 32;

/// A stored request's name and, unless it has been deleted, its document.
type Put<'a> = (&'a str, Option<&'a str>);

impl Control {
    /// Starts all the requests or none. One that is already running unchanged is left alone. A different one of the
    /// same name is edited if `edit` is set. Returns true if any was new.
    pub fn submit(&self, requests: &[Request], edit: bool) -> Result<bool, Denied> {
        self.submit_with(requests, edit, require_none)
    }

    /// Like [`Self::submit`]. `judge` is given the readers that the change would break.
    pub fn submit_with(
        &self,
        requests: &[Request],
        edit: bool,
        judge: impl FnOnce(Vec<BrokenReader>) -> Result<(), Denied>,
    ) -> Result<bool, Denied> {
        let _changing = self.lock();
        self.driver.flush()?;
        let mut changed = Vec::new();
        for request in requests {
            let core = self.driver.core();
            match core.node().request(&request.name) {
                Some(running) if **running == *request => {}
                // An equivalent request replaces the author's text only in an edit that has a text of its own.
                Some(running)
                    if !(edit && request.written.is_some()) && running.means_the_same_as(request) => {}
                Some(_) if !edit => return Err(Denied::Taken(request.name.clone())),
                _ => changed.push((core.node().seniority(&request.name), request)),
            }
        }
        // A request reads only older ones, so in this order each sees its input streams already updated.
        changed.sort_by_key(|(seniority, _)| seniority.unwrap_or(u32::MAX));
        let changed: Vec<&Request> = changed.into_iter().map(|(_, request)| request).collect();
        judge(self.broken_by(&changed)?)?;
        let formers: Vec<_> =
            changed.iter().map_while(|one| self.driver.core().node().request(&one.name).cloned()).collect();
        if !formers.is_empty() && changed.len() > 1 {
            // Check now, so that a stream is not edited and then rolled back when its reader is refused.
            let core = self.driver.core();
            let schemas = schemas_with(core.node(), &changed);
            changed.iter().try_for_each(|one| Reader::new(one).check(&schemas)).map_err(Denied::NoPlan)?;
        }
        let (edits, additions) = changed.split_at(formers.len());
        let mut started = Vec::new();
        let outcome = self.edit(edits).and_then(|()| {
            let start =
                |request: &&Request| self.install(request).map(|()| started.push(request.name.clone()));
            let outcome = additions.iter().try_for_each(start).and_then(|()| Ok(self.driver.flush()?));
            if outcome.is_err() {
                started.iter().rev().for_each(|name| self.stop(name));
                _ = self.edit(&Vec::from_iter(formers.iter().map(Arc::as_ref)));
                _ = self.driver.flush();
            }
            outcome
        });
        self.reconfigured.notify_one();
        outcome.map(|()| !started.is_empty())
    }

    /// Edits running requests, all or none. They change at one instant and in one commit, so that no reading falls
    /// between the edit of a stream and that of its reader. The node stays locked during their searches.
    fn edit(&self, requests: &[&Request]) -> Result<(), Denied> {
        if requests.len() < 2 {
            return requests.iter().try_for_each(|request| self.install(request));
        }
        let texts = requests.iter().map(|request| request_text(request)).collect::<Result<Vec<_>, _>>()?;
        let selected = self.select(requests.iter().flat_map(|one| one.sparql_selections()).collect())?;
        self.driver.drive(|core, now| {
            selected.hand_to(core.node_mut());
            core.node_mut().edit_together(now, requests).map_err(Denied::NoPlan)?;
            requests.iter().zip(texts).for_each(|(request, text)| core.store_request(&request.name, text));
            Ok(())
        })
    }

    /// The readers that starting or editing these requests would break. Hold [`Self::lock`] for it.
    pub fn broken_by(&self, changed: &[&Request]) -> Result<Vec<BrokenReader>, BadInput> {
        for request in changed {
            // The instances of an edit may depend on a new selection, and must be few enough to look at.
            if self.driver.core().node().request(&request.name).is_some() {
                self.select(request.sparql_selections())?.hand_to(self.driver.core().node_mut());
                self.driver.core().node().check_quota(request)?;
            }
        }
        let readers = Readers::load(&self.driver);
        Ok(readers.broken_by_requests(self.driver.core().node(), changed))
    }

    fn install(&self, request: &Request) -> Result<(), Denied> {
        let (text, selected) = (request_text(request)?, self.select(request.sparql_selections())?);
        let mut draft = self.driver.drive(|core, _| {
            selected.hand_to(core.node_mut());
            core.node().check_quota(request).map(|()| core.node_mut().begin_draft(request.clone()))
        })?;
        while !self.driver.core().node().extend_draft(&mut draft, SLICE) {}
        draft.search(&Options::default());
        let inherited = self.gateway.as_ref().and_then(|gateway| gateway.inherited_anchor(&request.name));
        let (mut installation, mut text) = (None, Some(text));
        let (mut draft, is_new) = (Some(draft), !self.driver.has_request(&request.name));
        let mut step = |core: &mut Core, now| {
            if let Some(draft) = draft.take() {
                installation = Some(core.node_mut().begin_install(now, draft)?);
                if let Some(anchor) = inherited.clone() {
                    core.node_mut().move_anchor(&request.name, anchor);
                }
            }
            let is_done =
                installation.as_mut().is_none_or(|one| core.node_mut().continue_install(now, one, SLICE));
            // A new request is stored at once, since its matches need their stream. An edit is stored last, or after a
            // crash the instances not yet edited would run the new pattern from the old one's checkpoints.
            if let Some(text) = text.take_if(|_| is_new || is_done) {
                core.store_request(&request.name, text);
            }
            Ok(is_done)
        };
        loop {
            match self.driver.drive(&mut step) {
                // Flush, or the slices would pile up into one commit, ahead of the readings. The last flush reports any
                // failure.
                Ok(false) => _ = self.driver.flush(),
                Ok(true) => return Ok(()),
                Err(Rejected::Refused(refusal)) => return Err(Denied::NoPlan(refusal)),
                Err(Rejected::Outdated) => {
                    unreachable!("nothing else changes services or requests meanwhile")
                }
            }
        }
    }

    /// Deletes a request. Returns false if there is none of that name.
    pub fn delete(&self, name: &str) -> Result<bool, Denied> {
        let _changing = self.lock();
        if self.driver.core().node().request(name).is_none() {
            return Ok(false);
        }
        let followers = self.driver.core().node().status().followers(name);
        if !followers.is_empty() {
            return Err(Denied::Followed(followers));
        }
        self.driver.put(REQUESTS, [(name.to_owned(), None)])?;
        self.stop(name);
        _ = self.driver.flush();
        self.reconfigured.notify_one();
        // Wakes the live feeds, so that those of this request end.
        self.driver.signal_commit();
        Ok(true)
    }

    /// Applies the requests that another process has stored or deleted.
    pub fn follow_requests(&self, puts: &[Put]) -> io::Result<()> {
        let _changing = self.lock();
        for run in puts.chunk_by(|a, b| a.1.is_some() && b.1.is_some()) {
            match run {
                [(name, None)] => self.stop(name),
                _ => self.follow_stored(run.iter().filter_map(|(name, stored)| Some((*name, (*stored)?))))?,
            }
        }
        Ok(())
    }

    /// Applies stored requests at one instant, since they may be the edits of a stream and of its readers.
    fn follow_stored<'a>(&self, stored: impl Iterator<Item = (&'a str, &'a str)>) -> io::Result<()> {
        let (mut requests, mut texts, mut selections) = (Vec::new(), Vec::new(), Vec::new());
        for (name, stored) in stored {
            let StoredRequest { text, seniority, anchor } = parse(name, stored)?;
            for request in eventloom_language::parse_requests(&text).map_err(|error| damaged(name, error))? {
                // The leader has just run the same selections, but their time limit might be exceeded here.
                match self.select(request.sparql_selections()) {
                    Ok(selected) => selections.push(selected),
                    Err(error) => self.driver.announce(
                        "no_instance",
                        name,
                        &format!("the request selects no features: {error}"),
                    ),
                }
                texts.push((request.name.clone(), text.clone()));
                requests.push((request, seniority, anchor.clone()));
            }
        }
        self.driver.drive(|core, now| {
            selections.into_iter().for_each(|selected| selected.hand_to(core.node_mut()));
            core.node_mut().follow_requests(now, requests);
            texts.iter().for_each(|(name, text)| core.store_request(name, text.clone()));
        });

        Ok(())
    }

    fn stop(&self, name: &str) {
        while self.driver.drive(|core, now| core.node_mut().shrink(now, name, SLICE)) {
            _ = self.driver.flush();
        }
        self.driver.drive(|core, now| {
            core.node_mut().delete(now, name);
            core.erase_request(name);
        });
    }
}
