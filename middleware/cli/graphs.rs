//! The named graphs that a command loads for its queries.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use eventloom_model::{BadInput, Name, Request, local_name};
use eventloom_semantic::Registry;
use eventloom_server::documents::Kind;

#[derive(Default, clap::Args)]
pub struct Graphs {
    /// RDF files for queries to read with `FROM <IRI>`. Without an IRI, a file supplies the graphs named after it
    #[arg(long = "graph", value_name = "[IRI=]FILE", num_args = 1.., value_parser = named_file)]
    pub files: Vec<(Option<Name>, PathBuf)>,
}

fn named_file(text: &str) -> Result<(Option<Name>, PathBuf), Infallible> {
    Ok(match text.rsplit_once('=').filter(|_| !Path::new(text).exists()) {
        Some((iri, path)) => (Some(iri.trim_matches(['<', '>']).into()), path.into()),
        None => (None, text.into()),
    })
}

impl Graphs {
    /// The graphs that queries name after a file, as `<http://a.example/roads.rdf>` is after `roads.ttl`.
    pub fn named_after<'a>(&self, path: &Path, requests: &'a [Request]) -> Vec<&'a Name> {
        let named =
            requests.iter().filter_map(|request| request.pattern.query()).flat_map(|query| &query.graphs);
        let mut found: Vec<_> = (named
            .filter(|graph| self.files.iter().all(|(given, _)| given.as_ref() != Some(*graph))))
        .filter(|graph| Path::new(local_name(graph)).file_stem() == path.file_stem())
        .collect();
        found.sort();
        found.dedup();
        found
    }

    /// Each file with its graphs. One that no query names gets a name of its own, so that a `FROM` leaves it out.
    pub fn assign(&self, requests: &[Request]) -> Vec<(&Path, Vec<Name>)> {
        let assigned = self.files.iter().enumerate().map(|(number, (given, path))| {
            let named = given.as_ref().map_or_else(|| self.named_after(path, requests), |given| vec![given]);
            let mut named: Vec<Name> = named.into_iter().cloned().collect();
            named.extend(named.is_empty().then(|| format!("urn:eventloom:file:{}", number + 1).into()));
            (path.as_path(), named)
        });
        assigned.collect()
    }
}

/// Loads the graphs, and returns any warnings.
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
