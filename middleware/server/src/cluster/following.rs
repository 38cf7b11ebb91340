//! Bringing a driver in line with the documents that other processes have changed.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use eventloom_model::Name;
use eventloom_storage::Change;

use crate::driver::Core;
use crate::durability::stored::{
    ALARMS, ESCALATIONS, INSTANCES, OUTPUTS_OFF, REGISTRY, REQUESTS, SERVER, SOURCES, StoredInstance,
    StoredRequest, StoredSource, damaged, parse, split_instance_key,
};
use crate::{Driver, Stream};

/// A document's key and, unless it has been deleted, its text.
type Put<'a> = (&'a str, Option<&'a str>);

/// Whether the workers have to act on it.
pub(super) fn concerns_workers(change: &Change) -> bool {
    matches!(change, Change::Put { table, .. } if [REGISTRY, REQUESTS, ESCALATIONS].contains(&&**table))
}

/// Whether it is the workers who keep this table. The gateways keep all others.
pub(super) fn is_workers(table: &str) -> bool {
    [SOURCES, INSTANCES, ALARMS].contains(&table)
}

impl Driver {
    /// After an error the driver no longer agrees with the others.
    pub(super) fn follow(self: &Arc<Self>, changes: &[Change]) -> io::Result<()> {
        let puts = changes.iter().filter_map(|change| match change {
            Change::Put { table, key, text } => Some((&**table, (&**key, text.as_deref()))),
            _ => None,
        });
        for run in puts.collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0) {
            let mut puts = run.iter().map(|(_, put)| *put);
            match run[0].0 {
                REGISTRY => self.follow_registry(puts)?,
                REQUESTS => self.follow_requests(&Vec::from_iter(puts))?,
                ESCALATIONS => self.drive(|core, _| puts.try_for_each(|put| core.follow_escalation(put)))?,
                // A worker watches every source that its instances could use by itself.
                SOURCES if self.gateway().is_none() => {}
                SOURCES => self.drive(|core, _| puts.try_for_each(|put| core.follow_source(put)))?,
                INSTANCES => self.drive(|core, _| puts.try_for_each(|put| core.follow_instance(put)))?,
                // What is left is only ever shown or delivered.
                _ if self.gateway().is_none() => {}
                ALARMS => self.drive(|core, _| core.follow_alarms(puts)),
                SERVER => (puts.filter(|put| put.0 == OUTPUTS_OFF))
                    .for_each(|(_, off)| self.outputs_enabled.store(off.is_none(), SeqCst)),
                table => puts.for_each(|(key, text)| self.follow_input(table, key, text)),
            }
        }
        Ok(())
    }

    fn follow_registry<'a>(self: &Arc<Self>, puts: impl Iterator<Item = Put<'a>>) -> io::Result<()> {
        let _changing = self.changing.lock().expect("no change panics");
        self.drive(|core, _| core.store_queries());
        let records = puts.map(|(key, text)| (key.to_owned(), text.map(str::to_owned))).collect();
        let before = self.registry.revision();
        let mut written = self.registry.follow(records).map_err(|error| damaged(REGISTRY, error.cause))?;
        self.redescribe(before, &mut written, None);
        Ok(())
    }

    fn follow_requests(self: &Arc<Self>, puts: &[Put]) -> io::Result<()> {
        let _changing = self.changing.lock().expect("no change panics");
        for run in puts.chunk_by(|a, b| a.1.is_some() && b.1.is_some()) {
            match run {
                [(name, None)] => self.stop(name),
                _ => self.follow_stored(run.iter().filter_map(|(name, stored)| Some((*name, (*stored)?))))?,
            }
        }
        Ok(())
    }

    /// All at one instant, as they may be the edits of a stream and of its readers.
    fn follow_stored<'a>(
        self: &Arc<Self>,
        stored: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> io::Result<()> {
        let (mut requests, mut texts, mut selections) = (Vec::new(), Vec::new(), Vec::new());
        for (name, stored) in stored {
            let StoredRequest { text, seniority, anchor } = parse(name, stored)?;
            for request in eventloom_language::parse_requests(&text).map_err(|error| damaged(name, error))? {
                // The leader has just made the same selections, but within a time limit that might pass here.
                match self.select(request.sparql_selections()) {
                    Ok(selected) => selections.push(selected),
                    Err(error) => {
                        self.announce("no_instance", name, &format!("it selects no features: {error}"))
                    }
                }
                texts.push((request.name.clone(), text.clone()));
                requests.push((request, seniority, anchor.clone()));
            }
        }
        self.drive(|core, now| {
            selections.into_iter().for_each(|selected| selected.hand_to(&mut core.node));
            core.node.follow_requests(now, requests);
            texts.iter().for_each(|(name, text)| core.store_request(name, text.clone()));
        });
        self.requests.write().expect("no reader panics").extend(texts.into_iter().map(|(name, _)| name));
        Ok(())
    }

    /// Takes what has been appended to the streams. Gives the number of matches.
    pub(super) fn follow_streams(&self, appends: &[Change]) -> u64 {
        let (mut core, mut matches) = (self.core(), 0);
        for change in appends {
            let Change::Append { stream, text, .. } = change else { continue };
            let Some((kind, name)) = stream.split_once('/') else { continue };
            let Some(history) = core.histories.get_mut(name) else { continue };
            if kind == "plans" {
                if let Ok(change) = serde_json::from_str(text) {
                    history.add_plan(change);
                }
            } else if kind == Stream::MATCHES {
                (history.matches, matches) = (history.matches + 1, matches + 1);
            }
        }
        matches
    }
}

impl Core {
    fn follow_source(&mut self, (key, text): Put) -> io::Result<()> {
        let name = key.rsplit_once('\n').map_or(key, |(name, _)| name);
        let id = self.node.catalog().find(name).filter(|id| !self.node.reads(*id));
        let Some((id, text)) = id.zip(text) else { return Ok(()) };
        let (source, _) = StoredSource::parse(name, text)?;
        if source.shape == self.shapes.of(self.node.catalog(), id) {
            self.node.follow_source(id, source.checkpoint());
        }
        Ok(())
    }

    fn follow_instance(&mut self, (address, text): Put) -> io::Result<()> {
        let (request, key): (Name, _) = split_instance_key(address);
        if let Some(text) = text.filter(|_| !self.node.holds(&request, &key)) {
            self.node.follow_instance(StoredInstance::parse(address, text)?.0.checkpoint(&request, &key));
        }
        Ok(())
    }

    fn follow_alarms<'a>(&mut self, puts: impl Iterator<Item = Put<'a>>) {
        let mut gone = BTreeSet::new();
        for (id, text) in puts {
            match text {
                Some(text) => self.restore_alarm(id, text),
                None => gone.extend(u128::from_str_radix(id, 16)),
            }
        }
        if !gone.is_empty() {
            self.node.forget_alarms(&gone);
        }
    }
}
