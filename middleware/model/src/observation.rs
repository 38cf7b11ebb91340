//! An RDF observation on its way from the RDF parser to the readers of events.

/// What a graph says of one observation. An IRI and a literal are both just text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Observation {
    pub sensor: Option<String>,
    pub time: Option<String>,
    pub property: Option<String>,
    /// Its feature of interest and, if that is a sample, what it is a sample of.
    pub features: Vec<String>,
    pub value: Option<String>,
    pub unit: Option<String>,
    /// Its own IRI, for messages.
    pub name: String,
}
