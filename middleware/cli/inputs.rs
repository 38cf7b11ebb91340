//! Reading the files of services and requests that a command is given.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use eventloom_connectors::{decode_text, import_services, read_services};
use eventloom_model::{BadInput, Descriptions, Name, Request};
use eventloom_semantic::Registry;
use eventloom_server::documents::{self, Kind};

use crate::graphs::{self, Graphs};

pub struct Inputs {
    pub descriptions: Arc<Descriptions>,
    pub requests: Vec<Request>,
    /// For each SPARQL selection: its variable, its pattern and the features that it finds.
    pub selections: Vec<(Name, Name, Vec<Name>)>,
    /// None if nothing is RDF, or asks SPARQL.
    pub registry: Option<Arc<Registry>>,
}

pub fn unreadable(path: &Path, error: &io::Error) -> BadInput {
    BadInput::new(format!("cannot be opened: {error}"), "check the path and its permissions")
        .in_file(path.display())
}

pub fn extension(path: &Path) -> String {
    path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).unwrap_or_default()
}

fn read(path: &Path) -> Result<(Vec<u8>, Kind), BadInput> {
    let bytes = std::fs::read(path).map_err(|error| unreadable(path, &error))?;
    let kind = Kind::of_file(&extension(path), &bytes);
    Ok((bytes, kind))
}

fn warn(path: &Path, warnings: &[String]) {
    warnings.iter().for_each(|warning| eprintln!("warning: {}: {warning}", path.display()));
}

fn add(all: &mut Descriptions, more: Descriptions) -> Result<(), BadInput> {
    let amended = all.amended(&more)?;
    let mut amended: BTreeMap<_, _> = amended.into_iter().map(|one| (one.id.clone(), one)).collect();
    for service in &mut all.services {
        amended.remove(&service.id).into_iter().for_each(|new| *service = new);
    }
    all.extend(more);
    Ok(())
}

fn import(template: &Path, table: &Path) -> Result<(Descriptions, Vec<String>), BadInput> {
    let bytes = read(template)?.0;
    let text = decode_text(&bytes).map_err(|error| error.in_file(template.display()))?;
    import_services(&read(table)?.0, &text).map_err(|error| {
        let file = if error.file.is_some() { template } else { table };
        error.in_file(file.display())
    })
}

impl Inputs {
    /// `imports` holds a template and then its table, for each import.
    pub fn read(
        service_files: &[PathBuf],
        imports: &[PathBuf],
        request_files: &[PathBuf],
        graphs: &Graphs,
    ) -> Result<Self, BadInput> {
        let (mut requests, mut origins) = (Vec::new(), BTreeMap::new());
        for path in request_files {
            let (bytes, kind) = read(path)?;
            let stem = path.file_stem().map(|stem| stem.to_string_lossy());
            let (found, warnings) = documents::requests(&bytes, kind, stem.as_deref())
                .map_err(|error| error.in_file(path.display()))?;
            warn(path, &warnings);
            for request in &found {
                if let Some(other) = origins.insert(request.name.clone(), path) {
                    let cause = format!("the request \"{}\" is also in {}", request.name, other.display());
                    return Err(BadInput::new(cause, "rename one of them").in_file(path.display()));
                }
            }
            requests.extend(found);
        }
        let files =
            service_files.iter().map(|path| Ok((path, read(path)?))).collect::<Result<Vec<_>, BadInput>>()?;
        // The RDF store is only worth filling if something is RDF, or asks SPARQL.
        let needs_store = files.iter().any(|(_, (_, kind))| !matches!(kind, Kind::Plain(_)))
            || requests
                .iter()
                .any(|request| !request.sparql_selections().is_empty() || request.pattern.query().is_some())
            || !graphs.files.is_empty();
        let (registry, mut plain) = (needs_store.then(Registry::new), Descriptions::default());
        for (path, (bytes, kind)) in files {
            let named = graphs.named_after(path, &requests);
            let warnings = match (&registry, kind) {
                (Some(registry), Kind::Rdf(_)) if !named.is_empty() => {
                    graphs::load(registry, &named, &bytes, kind)
                }
                (None, Kind::Plain(format)) => read_services(&bytes, format)
                    .and_then(|(more, warnings)| add(&mut plain, more).map(|()| warnings)),
                (Some(registry), _) => {
                    documents::register(registry, &bytes, kind).map(|written| written.warnings)
                }
                (None, _) => unreachable!("only rows need no store"),
            };
            warn(path, &warnings.map_err(|error| error.in_file(path.display()))?);
        }
        for (path, named) in graphs.assign(&requests) {
            let (registry, (bytes, kind)) = (registry.as_ref().expect("graphs need the store"), read(path)?);
            let warnings = graphs::load(registry, &named.iter().collect::<Vec<_>>(), &bytes, kind);
            warn(path, &warnings.map_err(|error| error.in_file(path.display()))?);
        }
        for [template, table] in imports.as_chunks().0 {
            let (more, warnings) = import(template, table)?;
            warn(table, &warnings);
            let warnings = match &registry {
                Some(registry) => registry.put(&more).map(|written| written.warnings),
                None => add(&mut plain, more).map(|()| Vec::new()),
            };
            warn(table, &warnings.map_err(|error| error.in_file(table.display()))?);
        }
        let Some(registry) = registry else {
            return Ok(Self {
                descriptions: Arc::new(plain),
                requests,
                selections: Vec::new(),
                registry: None,
            });
        };
        let mut selections = Vec::new();
        for request in &requests {
            warn(origins[&request.name], &registry.reader().missing_graphs(request));
            for (variable, pattern) in request.sparql_selections() {
                let features = registry.select_features(&variable, &pattern).map_err(|error| {
                    let cause = format!("in the `matching` pattern of \"{}\": {}", request.name, error.cause);
                    BadInput { cause, line: None, ..error }.in_file(origins[&request.name].display())
                })?;
                selections.push((variable, pattern, features));
            }
        }
        Ok(Self {
            descriptions: registry.descriptions(),
            requests,
            selections,
            registry: Some(Arc::new(registry)),
        })
    }
}
