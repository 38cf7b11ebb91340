//! The formats in which services, events and quality updates arrive.
//!
//! `records` cuts CSV and JSON into rows of named text; `routing` finds each row's service; `events`
//! and `updates` give the text its meaning.

mod encoding;
mod events;
mod format;
mod number;
mod records;
mod router;
mod routing;
mod row;
mod services;
mod sorter;
mod spelling;
mod template;
mod time;
mod updates;

pub use encoding::decode_text;
pub use events::read_events;
pub use format::Format;
pub use router::Router;
pub use row::{Row, SetAside, SetAsideKind};
pub use services::{read_services, service_to_json};
pub use sorter::Sorter;
pub use template::IdTemplate;
pub use updates::read_updates;
