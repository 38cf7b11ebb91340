//! The formats in which services, events and quality updates arrive.
//!
//! `records` cuts CSV and JSON into rows of named text; `routing` finds each row's service; `events`
//! and `updates` give the text its meaning. `message` reads the formats that are not rows, most of them
//! by way of a `tree`.

mod bindings;
mod derived;
mod events;
mod faults;
mod format;
pub mod gzip;
mod message;
mod number;
mod records;
mod router;
mod routing;
mod row;
mod row_units;
mod services;
mod shared_map;
mod sorter;
mod spelling;
mod table;
mod template;
mod time;
mod tree;
mod typography;
mod units;
mod updates;
mod window;

pub use bindings::{Bindings, Bound};
pub use derived::IdleFormulas;
pub use events::read_events;
pub use format::Format;
pub use message::{BUILT_IN_MAPPINGS, LINE_PROTOCOL, Mapping, Message, Reader, check_precision, excerpt};
pub use router::Router;
pub use row::{Row, SetAside, SetAsideKind};
pub use services::{import_services, read_services, service_to_json};
pub use sorter::Sorter;
pub use table::{CellType, Table, WrittenRow, as_cell_text, read_table};
pub use template::IdTemplate;
pub use typography::straighten;
pub use updates::read_updates;
