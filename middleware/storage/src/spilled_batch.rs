//! Encodes readings as a document, for those that wait outside the log.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use eventloom_history::record;

use crate::batch::{Fact, FactReader};

pub fn pack<'a>(facts: impl Iterator<Item = Fact<'a>>) -> String {
    let mut bytes = Vec::new();
    facts.for_each(|fact| fact.write(&mut bytes));
    STANDARD.encode(bytes)
}

pub fn unpack(text: &str, visit: impl FnMut(Fact)) -> io::Result<()> {
    let bytes = STANDARD.decode(text).map_err(|error| record::damaged(error.to_string()))?;
    read_facts(&bytes, visit)
}

/// Decodes any number of facts written by [`Fact::write`].
pub fn read_facts(bytes: &[u8], mut visit: impl FnMut(Fact)) -> io::Result<()> {
    let (mut rest, mut body, mut reader) = (bytes, Vec::new(), FactReader::new());
    while !rest.is_empty() {
        record::read(&mut rest, &mut body)?;
        reader.read(&body)?.into_iter().for_each(&mut visit);
    }
    Ok(())
}
