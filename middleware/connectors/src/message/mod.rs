//! Converts one message, in any format, to readings.
//!
//! Flat CSV and JSON go straight to the reader of rows. Every other format yields samples, which `sample` fits to their
//! services.

mod built_in;
mod cloudevents;
mod excerpt;
mod extraction;
mod file;
mod kind;
mod line_protocol;
mod mapping;
mod naming;
mod nested;
mod ngsi;
mod payload;
mod sample;
mod senml;
mod sosa;
mod table;
mod topic;

use std::borrow::Cow;
use std::io::Read;

use eventloom_model::{BadInput, Observation, Reading, Timestamp, Timing};

use crate::{Router, Row};
use payload::Payload;

pub use built_in::BUILT_IN_MAPPINGS;
pub use excerpt::excerpt;
pub use line_protocol::{LINE_PROTOCOL, check_precision};
pub use mapping::Mapping;

/// The maximum length of a name that many readings share, and so copy, in bytes.
const MAX_NAME: usize = 2_048;

#[derive(Clone, Copy, Default)]
pub struct Message<'a> {
    pub body: &'a [u8],
    /// If it is empty or says little, the content decides.
    pub media_type: &'a str,
    pub topic: Option<&'a str>,
    /// Those that start with `ce-` make it a CloudEvent. Their names are in lower case.
    pub headers: &'a [(String, String)],
    /// The time of readings that give none. Without it they are set aside.
    pub arrival: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub router: &'a Router,
    pub mapping: &'a Mapping,
    /// Parses a body of an RDF media type.
    pub observations: fn(&[u8], &str) -> Result<Vec<Observation>, BadInput>,
}

/// Metadata from around a payload, such as its topic or CloudEvent, that applies to its readings.
#[derive(Clone, Default)]
struct Envelope {
    /// For templates: the parts of the topic, and a CloudEvent's attributes.
    variables: Vec<(String, String)>,
    /// The service of records that name none.
    service: Option<String>,
    /// The time of records that give none.
    time: Option<Timestamp>,
    /// Whether `time` is the sender's own, and not the arrival.
    states_time: bool,
    /// An id by which duplicate messages are detected.
    id: Option<String>,
}

type Sink<'a> = &'a mut dyn FnMut(Row<Reading>);

impl<'a> Message<'a> {
    /// Its body in its charset, with a mark for each bad byte.
    pub fn text(&self) -> Result<Cow<'a, str>, BadInput> {
        kind::charset(self.media_type, self.body)?.decode_marking_damage(self.body)
    }
}

impl Reader<'_> {
    /// Passes `sink` each reading, or the reason why it was set aside. Only a message that cannot be used at all is an
    /// error.
    pub fn read(&self, message: &Message, mut sink: impl FnMut(Row<Reading>)) -> Result<(), BadInput> {
        let mut sink = |mut row: Row<Reading>| {
            if let (Row::Routed { service, item, .. }, Some(arrival)) = (&mut row, message.arrival)
                && (self.mapping.ignores_clock || self.router.ignores_clock(*service))
            {
                (item.start, item.time, item.timing) =
                    (arrival - (item.time - item.start), arrival, Timing::Arrival);
            }
            sink(row)
        };
        if self.mapping.ignores(message.topic) {
            return Ok(());
        }
        let variables = self.mapping.variables(message.topic)?;
        let mut envelope = Envelope { variables, time: message.arrival, ..Envelope::default() };
        let attribute = |name: &str| {
            let header = message.headers.iter().find(|(key, _)| key.strip_prefix("ce-") == Some(name));
            header.map(|(_, value)| cloudevents::unescape(value))
        };
        if attribute("specversion").is_some() && !kind::is_structured_event(message.media_type) {
            match cloudevents::open(&envelope, attribute) {
                Ok(opened) => envelope = opened,
                Err(flaw) => {
                    sink(flaw.on_line(1));
                    return Ok(());
                }
            }
        }
        Payload::new(*self, &envelope).read(&message.text()?, message.media_type, &mut sink)
    }

    /// As [`Self::read`], for a file that may be large, compressed, or a log with a message on each line.
    /// Its readings have no time of arrival.
    pub fn read_file(
        &self,
        input: impl Read,
        media_type: &str,
        topic: Option<&str>,
        mut sink: impl FnMut(Row<Reading>),
    ) -> Result<(), BadInput> {
        let envelope = Envelope { variables: self.mapping.variables(topic)?, ..Envelope::default() };
        file::read(input, media_type, Payload::new(*self, &envelope), &mut sink)
    }
}

impl Envelope {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn has_value(&self, text: &str) -> bool {
        self.variables.iter().any(|(_, value)| value == text)
    }
}
