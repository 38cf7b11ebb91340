//! Service descriptions in JSON and CSV. Both become a tree, which `description` interprets.

mod description;
mod formulas;
mod node;
mod property;
mod table;
mod template;
mod write;

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Constants, Descriptions, Name, Service, Vocabulary};

use crate::Format;
use crate::faults::Faults;
use crate::spelling::shown;
use crate::tree::{self, Node};

pub use template::import_services;
pub use write::service_to_json;

const MAX_WARNINGS: usize = 100;

/// Reads service descriptions. Returns the services in the order given, and warnings about what was ignored.
pub fn read_services(bytes: &[u8], format: Option<Format>) -> Result<(Descriptions, Vec<String>), BadInput> {
    let text = Format::charset(format, bytes).decode(bytes)?;
    let mut collection = Collection::default();
    match format.unwrap_or_else(|| Format::sniff(&text)) {
        Format::Csv => {
            let mut faults = Faults::default();
            for node in table::read(&text, &mut collection.notes)? {
                faults.note(collection.add(&node));
            }
            faults.finish()?
        }
        Format::Json => tree::json::items(&text, &mut |node| collection.add(&node))?,
    }
    Ok(collection.finish())
}

#[derive(Default)]
struct Collection {
    services: Vec<Service>,
    amendments: Vec<(Name, Constants)>,
    /// Each id's place among the services, and its line.
    seen: BTreeMap<Name, (usize, usize)>,
    notes: Notes,
}

impl Collection {
    fn add(&mut self, node: &Node) -> Result<(), BadInput> {
        if let Some(amendment) = description::amendment(node)? {
            match self.seen.get(&amendment.0) {
                Some((_, line)) => return Err(described_differently(&amendment.0, *line, node)),
                None => self.amendments.push(amendment),
            }
            return Ok(());
        }
        let service = description::service(node, &mut self.notes)?;
        let (at, line) = *self.seen.entry(service.id.clone()).or_insert((self.services.len(), node.line));
        match self.services.get(at) {
            None => self.services.push(service),
            Some(first) if *first == service => {}
            Some(_) => return Err(described_differently(&service.id, line, node)),
        }
        Ok(())
    }

    fn finish(self) -> (Descriptions, Vec<String>) {
        let Self { services, amendments, mut notes, .. } = self;
        if services.is_empty() && amendments.is_empty() {
            notes.warn(1, "no service is described".to_owned());
        }
        let warnings =
            notes.warnings.iter().map(|(line, warning)| format!("line {line}: {warning}")).collect();
        (Descriptions { services, vocabulary: notes.vocabulary, amendments }, warnings)
    }
}

fn described_differently(id: &str, line: usize, node: &Node) -> BadInput {
    let cause = format!("service `{}` is described differently on line {line}", shown(id));
    BadInput::new(cause, "give each service its own id, or remove one").on_line(node.line)
}

/// What descriptions yield besides services.
#[derive(Default)]
struct Notes {
    vocabulary: Vocabulary,
    warnings: Vec<(usize, String)>,
}

impl Notes {
    /// Adds a warning. One that every service repeats is reported once.
    fn warn(&mut self, line: usize, warning: String) {
        if self.warnings.len() <= MAX_WARNINGS && self.warnings.iter().all(|(_, told)| *told != warning) {
            let full = self.warnings.len() == MAX_WARNINGS;
            self.warnings
                .push((line, if full { "further warnings are left out".to_owned() } else { warning }));
        }
    }

    fn unknown(&mut self, line: usize, what: &str, name: &str, known: &[&str]) {
        let hint = match crate::spelling::nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the known ones are {}", known.join(", ")),
        };
        self.warn(line, format!("unknown {what} `{}` is ignored; {hint}", shown(name)));
    }
}
