//! Retries the rows that were set aside, after their cause has been fixed.

use std::sync::Arc;

use eventloom_connectors::Message;

use super::Inputs;
use crate::ingest::{KeptMessage, Origin, Posting};
use crate::{Denied, Tally, lock};

/// The limits on the messages that go to disk together, by count and by bytes.
const MOST_TOGETHER: usize = 100;
const MOST_BYTES_TOGETHER: usize = 4 << 20;

struct Loaded {
    id: String,
    kept: KeptMessage,
    body: Vec<u8>,
}

/// Reads the kept messages with these ids again, with the current services and mappings, or with the mapping named. The
/// rows that fail again are listed anew.
pub(crate) fn retry(inputs: &Inputs, ids: Vec<String>, mapping: Option<&str>) -> Result<Tally, Denied> {
    let _retrying = lock(&inputs.retrying);
    let (list, mut total) = (inputs.ingest.set_aside(), Tally::default());
    let load = |id: String| list.message(&id).map(|kept| Loaded { id, body: kept.body(), kept });
    let mut messages = ids.into_iter().filter_map(load).peekable();
    while let Some(first) = messages.next() {
        let (origin, mut bytes, mut batch) = (first.kept.origin.clone(), first.body.len(), vec![first]);
        while let Some(next) = messages.next_if(|next| {
            next.kept.origin == origin && batch.len() < MOST_TOGETHER && bytes < MOST_BYTES_TOGETHER
        }) {
            bytes += next.body.len();
            batch.push(next);
        }
        total.add(post_again(
            inputs,
            Origin { mapping: mapping.map(str::to_owned).or(origin.mapping.clone()), ..origin },
            &batch,
        )?);
        list.remove(&Vec::from_iter(batch.into_iter().map(|one| one.id)), |_| false)?;
    }
    Ok(total)
}

fn post_again(inputs: &Inputs, origin: Origin, batch: &[Loaded]) -> Result<Tally, Denied> {
    let source =
        origin.name.strip_prefix("sources/").and_then(|name| lock(&inputs.sources).get(name).cloned());
    let definition = source.as_ref().map(|source| &source.definition);
    let name = origin.mapping.as_deref().or(definition.and_then(|one| one.mapping.as_deref()));
    let mut mapping = name.map(|name| inputs.mapping(name)).transpose()?.unwrap_or_default();
    if let Some(template) = &origin.service_id {
        mapping = Arc::unwrap_or_clone(mapping).with_service(template)?.into();
    }
    let attempt = |may_register: bool| {
        inputs.ingest.routing().route(&origin.caller, |router, hold| {
            let mut posting = Posting::new(router, &mapping);
            for Loaded { kept, body, .. } in batch {
                let message = kept.message(body);
                let media_type =
                    definition.and_then(|one| one.content_type.as_deref()).unwrap_or(message.media_type);
                // One that cannot be read is listed anew.
                _ = posting.add_again(Message { media_type, ..message }, &kept.unused);
            }
            hold.check(posting.rows().iter().map(|row| row.0))?;
            if may_register && !posting.unknown_ids().is_empty() {
                return Ok(Err(posting.unknown_ids().clone()));
            }
            if let Some(source) = &source {
                source.learn(inputs, posting.rows().iter().map(|row| row.0));
            }
            // A refused call could still ingest some of them, and those would be ingested twice.
            Ok(Ok(inputs.ingest.post(posting, &origin, true).and_then(|posted| posted.wait())))
        })
    };
    match &source {
        Some(source) => inputs.devices.registering(source, attempt)?,
        None => attempt(false).expect("it gives up only if it may"),
    }
}
