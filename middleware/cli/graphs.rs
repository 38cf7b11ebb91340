//! The named graphs that a command loads for its queries.

use std::path::{Path, PathBuf};

use eventloom_model::{BadInput, Name, Request, local_name};
use eventloom_semantic::Registry;
use eventloom_server::documents::Kind;

#[derive(clap::Args, Default)]
pub struct Graphs {
    /// RDF files for queries to read with `FROM <IRI>`
    #[arg(long = "graph", value_name = "IRI=FILE", num_args = 1.., value_parser = named_file)]
    pub files: Vec<(Name, PathBuf)>,
}

fn named_file(text: &str) -> Result<(Name, PathBuf), &'static str> {
    let (iri, path) = text.rsplit_once('=').ok_or("write it as urn:city:events=events.ttl")?;
    Ok((iri.trim_matches(['<', '>']).into(), path.into()))
}

impl Graphs {
    /// The graphs that queries name after a file of services, as `<http://a.example/roads.rdf>` is after `roads.ttl`.
    pub fn named_after<'a>(&self, path: &Path, requests: &'a [Request]) -> Vec<&'a Name> {
        let named =
            requests.iter().filter_map(|request| request.pattern.query()).flat_map(|query| &query.graphs);
        let mut found: Vec<_> = (named.filter(|graph| self.files.iter().all(|(given, _)| given != *graph)))
            .filter(|graph| Path::new(local_name(graph)).file_stem() == path.file_stem())
            .collect();
        found.sort();
        found.dedup();
        found
    }
}

/// Gives the warnings.
pub fn load(
    registry: &Registry,
    graphs: &[&Name],
    bytes: &[u8],
    kind: Kind,
) -> Result<Vec<String>, BadInput> {
    let Kind::Rdf(syntax) = kind else {
        return Err(BadInput::new("a graph must be RDF", "name the file after its syntax, as in events.ttl"));
    };
    let mut warnings = Vec::new();
    for graph in graphs {
        warnings.extend(registry.add_to_graph(Some(graph), &[(bytes, syntax)])?.warnings);
    }
    Ok(warnings)
}
