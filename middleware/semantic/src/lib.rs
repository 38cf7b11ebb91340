//! RDF to model and back, and SPARQL over the registry.
//!
//! The only user of oxigraph, which stores, parses and queries, and of sophia, through which descriptions are walked.
//! No type of either is public.
//!
//! A write is drafted as a patch over the store (`view`), the descriptions that it touches are read again (`index`,
//! `read`), and only a valid draft is published (`registry`).

mod aliases;
mod chunked;
mod continuous;
mod expansion;
mod index;
mod observations;
mod read;
mod reader;
mod records;
mod registry;
mod replace;
mod secrets;
mod sparql;
mod store;
mod subclasses;
mod syntax;
mod terms;
mod view;
mod walk;
mod write;

pub use continuous::{Continuous, read_queries};
pub use index::Revision;
pub use observations::read_observations;
pub use read::read_requests;
pub use reader::Reader;
pub use records::Record;
pub use registry::{Registry, Written};
pub use sparql::{Answer, ComparisonFigure, Dataset, FigureSource, QueryError, ServiceFigures};
pub use subclasses::check_hierarchy;
pub use syntax::Syntax;
pub use terms::node_text;
pub use write::{write_plan, write_request};
