//! Model to RDF.

mod ces;
mod descriptions;

use std::collections::BTreeMap;

use oxigraph::io::{RdfFormat, RdfSerializer};
use oxigraph::model::Triple;

pub use ces::{write_plan, write_request};
pub use descriptions::{constants, triples};

/// Declares those of the prefixes that it can use.
pub fn turtle<'a>(triples: &[Triple], prefixes: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let plain: String = triples.iter().map(Triple::to_string).collect();
    let used: BTreeMap<_, _> = prefixes.filter(|(_, iri)| plain.contains(iri)).collect();
    let mut serializer = RdfSerializer::from_format(RdfFormat::Turtle);
    for (prefix, iri) in used {
        serializer = serializer.clone().with_prefix(prefix, iri).unwrap_or(serializer);
    }
    let mut writer = serializer.for_writer(Vec::new());
    let written = triples.iter().try_for_each(|triple| writer.serialize_triple(triple));
    let bytes = written.and_then(|()| writer.finish()).expect("memory takes any Turtle");
    String::from_utf8(bytes).expect("Turtle is UTF-8")
}
