//! The services, requests and graphs of a command that needs no server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use eventloom_connectors::{import_services, read_services};
use eventloom_model::{BadInput, Descriptions, Name, Request};
use eventloom_semantic::{Registry, check_hierarchy};
use eventloom_server::documents::{self, Kind};
use eventloom_server::table_of_template;

use crate::files::{self, warn};
use crate::graphs::{self, Graphs};

#[derive(clap::Args)]
pub struct InputFiles {
    /// Service descriptions: JSON, CSV or RDF
    #[arg(long, value_name = "FILE", num_args = 1.., required_unless_present = "import")]
    services: Vec<PathBuf>,
    /// More descriptions: a JSON template with {COLUMN} placeholders, filled in for each row of a CSV file
    #[arg(long, value_names = ["TEMPLATE", "CSV"], num_args = 2)]
    import: Vec<PathBuf>,
    /// Requests, in the request language, continuous SPARQL or CES RDF
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    pub request: Vec<PathBuf>,
    #[command(flatten)]
    graphs: Graphs,
}

pub struct Inputs {
    pub descriptions: Arc<Descriptions>,
    pub requests: Vec<Request>,
    /// For each SPARQL selection: its variable, its pattern and the features that it finds.
    pub selections: Vec<(Name, Name, Vec<Name>)>,
    /// None unless an input is RDF or uses SPARQL.
    pub registry: Option<Arc<Registry>>,
}

/// The file of each request, by its name.
type Origins<'a> = BTreeMap<Name, &'a Path>;

struct Document<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
    kind: Kind,
}

impl<'a> Document<'a> {
    fn read(path: &'a Path) -> Result<Self, BadInput> {
        let bytes = files::read(path)?;
        Ok(Self { path, kind: Kind::of_file(&files::extension(path), &bytes), bytes })
    }
}

impl InputFiles {
    /// The input files in a site's folders.
    pub fn of_site(site: &Path) -> Result<Self, BadInput> {
        let (mut services, mut import) = (crate::site::files_of(site, "services")?, Vec::new());
        for template in &services {
            import.extend(
                table_of_template(&template.to_string_lossy())
                    .into_iter()
                    .flat_map(|table| [template.clone(), table.into()]),
            );
        }
        services.retain(|path| !import.contains(path));
        Ok(Self {
            services,
            import,
            request: crate::site::files_of(site, "requests")?,
            graphs: Graphs::default(),
        })
    }

    pub fn read(&self) -> Result<Inputs, BadInput> {
        let (requests, origins) = self.requests()?;
        let services =
            self.services.iter().map(|path| Document::read(path)).collect::<Result<Vec<_>, _>>()?;
        let asks_sparql =
            |request: &Request| !request.sparql_selections().is_empty() || request.pattern.query().is_some();
        // The RDF store is only worth filling if something is RDF, or asks SPARQL.
        if services.iter().all(|one| matches!(one.kind, Kind::Plain(_)))
            && !requests.iter().any(asks_sparql)
            && self.graphs.files.is_empty()
        {
            let descriptions = Arc::new(self.descriptions(&services)?);
            return Ok(Inputs { descriptions, requests, selections: Vec::new(), registry: None });
        }
        let registry = self.registry(&services, &requests)?;
        let selections = selections(&registry, &requests, &origins)?;
        Ok(Inputs {
            descriptions: registry.descriptions(),
            requests,
            selections,
            registry: Some(registry.into()),
        })
    }

    fn requests(&self) -> Result<(Vec<Request>, Origins<'_>), BadInput> {
        let (mut requests, mut origins) = (Vec::new(), Origins::new());
        for path in &self.request {
            let Document { bytes, kind, .. } = Document::read(path)?;
            let (found, warnings) = documents::requests(&bytes, kind, files::stem(path).as_deref())
                .map_err(|error| error.in_file(path.display()))?;
            warn(path, warnings);
            for request in &found {
                if let Some(other) = origins.insert(request.name.clone(), path) {
                    let cause = format!("the request \"{}\" is also in {}", request.name, other.display());
                    return Err(BadInput::new(cause, "rename one of them").in_file(path.display()));
                }
            }
            requests.extend(found);
        }
        Ok((requests, origins))
    }

    fn descriptions(&self, services: &[Document]) -> Result<Descriptions, BadInput> {
        let mut all = Descriptions::default();
        for Document { path, bytes, kind } in services {
            let Kind::Plain(format) = *kind else { unreachable!("RDF goes into the store") };
            let read = read_services(bytes, format);
            report(path, read.and_then(|(more, warnings)| add(&mut all, more).map(|()| warnings)))?;
        }
        self.import(|more| add(&mut all, more).map(|()| Vec::new()))?;
        Ok(all)
    }

    fn registry(&self, services: &[Document], requests: &[Request]) -> Result<Registry, BadInput> {
        let registry = Registry::new();
        for Document { path, bytes, kind } in services {
            let named = self.graphs.named_after(path, requests);
            let warnings = match kind {
                Kind::Rdf(_) if !named.is_empty() => graphs::load(&registry, &named, bytes, *kind),
                _ => documents::register(&registry, bytes, *kind).map(|written| written.warnings),
            };
            report(path, warnings)?;
        }
        for (path, named) in self.graphs.assign(requests) {
            let Document { bytes, kind, .. } = Document::read(path)?;
            report(path, graphs::load(&registry, &named.iter().collect::<Vec<_>>(), &bytes, kind))?;
        }
        self.import(|more| registry.put(&more).map(|written| written.warnings))?;
        Ok(registry)
    }

    fn import(
        &self,
        mut keep: impl FnMut(Descriptions) -> Result<Vec<String>, BadInput>,
    ) -> Result<(), BadInput> {
        for [template, table] in self.import.as_chunks().0 {
            let bytes = files::read(template)?;
            let text = eventloom_text::decode(&bytes).map_err(|error| error.in_file(template.display()))?;
            let (more, warnings) = import_services(&files::read(table)?, &text).map_err(|error| {
                let file = if error.file.is_some() { template } else { table };
                error.in_file(file.display())
            })?;
            warn(table, warnings);
            report(table, keep(more))?;
        }
        Ok(())
    }
}

fn report(path: &Path, warnings: Result<Vec<String>, BadInput>) -> Result<(), BadInput> {
    warnings.map(|warnings| warn(path, warnings)).map_err(|error| error.in_file(path.display()))
}

/// As a registry would, with its limits on the hierarchy.
fn add(all: &mut Descriptions, more: Descriptions) -> Result<(), BadInput> {
    let amended = all.amended(&more)?;
    let mut amended: BTreeMap<_, _> = amended.into_iter().map(|one| (one.id.clone(), one)).collect();
    for service in &mut all.services {
        amended.remove(&service.id).into_iter().for_each(|new| *service = new);
    }
    all.extend(more);
    check_hierarchy(all)
}

fn selections(
    registry: &Registry,
    requests: &[Request],
    origins: &Origins,
) -> Result<Vec<(Name, Name, Vec<Name>)>, BadInput> {
    let mut selections = Vec::new();
    for request in requests {
        let origin = origins[&request.name];
        warn(origin, registry.reader().missing_graphs(request));
        for (variable, pattern) in request.sparql_selections() {
            let features = registry.select_features(&variable, &pattern).map_err(|error| {
                let cause = format!("in the `matching` pattern of \"{}\": {}", request.name, error.cause);
                BadInput { cause, line: None, ..error }.in_file(origin.display())
            })?;
            selections.push((variable, pattern, features));
        }
    }
    Ok(selections)
}
