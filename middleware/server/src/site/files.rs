//! A site as files: reading a folder's texts, and writing a server's state as such.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_connectors::{Mapping, import_services, read_services};
use eventloom_model::{BadInput, Feature, Name, Request};
use eventloom_semantic::{Registry, Written};
use serde_json::Value;

use crate::definitions::document;
use crate::delivery::Subscription;
use crate::documents::{self, Kind};
use crate::inputs::Definition;

pub const FOLDERS: [&str; 5] = ["services", "requests", "mappings", "sources", "subscriptions"];
/// The longest stem of a file's name. Escapes can make a name long.
const LONGEST_STEM: usize = 120;

/// Each text by its path, such as `requests/cold.loom`.
pub(crate) type Files = BTreeMap<String, String>;

/// A site's parsed contents. Each item is paired with the path of its file.
#[derive(Default)]
pub(super) struct Contents<'a> {
    pub services: ServiceFiles<'a>,
    /// The requests, each after those whose matches it reads.
    pub requests: Vec<(&'a str, Request)>,
    pub mappings: BTreeMap<String, (&'a str, Value)>,
    pub sources: BTreeMap<String, (&'a str, Definition)>,
    pub subscriptions: BTreeMap<String, (&'a str, Subscription)>,
    pub warnings: Vec<String>,
}

/// Each text by its path.
#[derive(Default)]
pub(super) struct ServiceFiles<'a>(pub BTreeMap<&'a str, &'a str>);

/// For the path `NAME.template.json`, gives `NAME.csv`: the table that it is filled in for.
pub fn table_of_template(path: &str) -> Option<String> {
    path.strip_suffix(".template.json").map(|stem| format!("{stem}.csv"))
}

/// A file's name without its folders, and its extension in lower case.
fn name_parts(path: &str) -> (&str, String) {
    let name = path.rsplit('/').next().unwrap_or(path);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem, extension.to_lowercase())
}

fn twice(what: &str, name: &str, first: &str, second: &str) -> BadInput {
    BadInput::new(format!("the {what} \"{name}\" is also in {first}"), "rename or remove one of them")
        .in_file(second)
}

/// Adds the definition in a JSON file, under the file's name. A `GET` reply can be used as such a file unchanged.
fn add<'a, T>(
    all: &mut BTreeMap<String, (&'a str, T)>,
    (path, text): (&'a str, &str),
    read: impl FnOnce(Value) -> Result<T, BadInput>,
) -> Result<(), BadInput> {
    let (name, extension) = name_parts(path);
    if extension != "json" {
        return Err(BadInput::new(
            "this is not a .json file",
            "put one object in each NAME.json, or move the file away",
        ));
    }
    let mut json = document(text.as_bytes())?;
    if let Some(members) = json.as_object_mut() {
        members.retain(|key, value| key != "live" && !(key == "name" && value == name));
    }
    all.insert(name.to_owned(), (path, read(json)?))
        .map_or(Ok(()), |(first, _)| Err(twice("name", name, first, path)))
}

impl<'a> Contents<'a> {
    pub fn read(files: &'a Files) -> Result<Self, BadInput> {
        let mut contents = Self::default();
        for (path, text) in files {
            contents.add(path, text).map_err(|error| error.in_file(path))?;
        }
        contents.requests = readers_last(std::mem::take(&mut contents.requests));
        Ok(contents)
    }

    fn add(&mut self, path: &'a str, text: &'a str) -> Result<(), BadInput> {
        match path.split_once('/').unwrap_or_default().0 {
            "services" => _ = self.services.0.insert(path, text),
            "requests"
                if text.lines().all(|line| line.trim().is_empty() || line.trim_start().starts_with('#')) => {}
            "requests" => {
                let (stem, extension) = name_parts(path);
                let (requests, warnings) = documents::requests(
                    text.as_bytes(),
                    Kind::of_file(&extension, text.as_bytes()),
                    Some(stem),
                )?;
                self.warnings.extend(warnings.iter().map(|warning| format!("{path}: {warning}")));
                for request in requests {
                    if let Some((first, _)) =
                        self.requests.iter().find(|(_, other)| other.name == request.name)
                    {
                        return Err(twice("request", &request.name, first, path));
                    }
                    self.requests.push((path, request));
                }
            }
            "mappings" => {
                add(&mut self.mappings, (path, text), |json| Mapping::from_json(&json).map(|_| json))?
            }
            "sources" => add(&mut self.sources, (path, text), Definition::from_json)?,
            "subscriptions" => add(&mut self.subscriptions, (path, text), Subscription::from_json)?,
            _ => {
                return Err(BadInput::new(
                    "this file is not in one of a site's folders",
                    format!("put it in one of {}", FOLDERS.join(", ")),
                ));
            }
        }
        Ok(())
    }
}

/// Sorts requests so that each follows those whose matches it reads, and otherwise keeps their order.
pub fn readers_last<T>(mut waiting: Vec<(T, Request)>) -> Vec<(T, Request)> {
    let mut sorted = Vec::new();
    while !waiting.is_empty() {
        let names: BTreeSet<Name> = waiting.iter().map(|(_, request)| request.name.clone()).collect();
        let reads_one = |request: &Request| {
            request.signals().any(|signal| match &signal.feature {
                Feature::Stream(name) => {
                    names.contains(name) || name.split_once('/').is_some_and(|(name, _)| names.contains(name))
                }
                _ => false,
            })
        };
        let (later, ready): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|(_, request)| reads_one(request));
        // Requests that read each other are refused when they are planned.
        waiting = if ready.is_empty() {
            sorted.extend(later);
            Vec::new()
        } else {
            sorted.extend(ready);
            later
        };
    }
    sorted
}

impl ServiceFiles<'_> {
    pub fn has_rdf(&self) -> bool {
        self.0
            .iter()
            .any(|(path, text)| matches!(Kind::of_file(&name_parts(path).1, text.as_bytes()), Kind::Rdf(_)))
    }

    /// Adds or replaces all the services that the files describe.
    pub fn register(&self, registry: &Registry) -> Result<Written, BadInput> {
        let templates: BTreeMap<_, _> = self
            .0
            .iter()
            .filter_map(|(path, text)| Some((table_of_template(path)?, (*path, *text))))
            .collect();
        if let Some((table, (path, _))) =
            templates.iter().find(|(table, _)| !self.0.contains_key(table.as_str()))
        {
            return Err(BadInput::new(
                format!("this template has no table {table}"),
                "add that table, or remove the template",
            )
            .in_file(path));
        }
        let (mut all, mut origins, mut amendments) = (Written::default(), BTreeMap::new(), Vec::new());
        for (path, text) in self.0.iter().filter(|(path, _)| table_of_template(path).is_none()) {
            let (bytes, template) = (text.as_bytes(), templates.get(*path));
            let read = match (template, Kind::of_file(&name_parts(path).1, bytes)) {
                (Some((own, template)), _) => import_services(bytes, template).map_err(|error| {
                    let file = if error.file.is_some() { own } else { path };
                    error.in_file(file)
                }),
                (None, Kind::Plain(format)) => {
                    read_services(bytes, format).map_err(|error| error.in_file(path))
                }
                (None, kind) => {
                    all.absorb(
                        documents::register(registry, bytes, kind).map_err(|error| error.in_file(path))?,
                        path,
                    );
                    continue;
                }
            };
            let (mut descriptions, warnings) = read?;
            for service in &descriptions.services {
                origins
                    .insert(service.id.clone(), path)
                    .map_or(Ok(()), |first| Err(twice("service", &service.id, first, path)))?;
            }
            // Amendments are applied last, since a later file may describe their services.
            amendments.push((path, std::mem::take(&mut descriptions.amendments)));
            all.absorb(Written { warnings, ..Written::default() }, path);
            all.absorb(registry.put(&descriptions).map_err(|error| error.in_file(path))?, path);
        }
        for (path, amendments) in amendments.into_iter().filter(|(_, amendments)| !amendments.is_empty()) {
            let descriptions = eventloom_model::Descriptions { amendments, ..Default::default() };
            all.absorb(registry.put(&descriptions).map_err(|error| error.in_file(path))?, path);
        }
        Ok(all)
    }
}

/// A path for a request, which no other of the files has in any letter case.
pub(super) fn request_path(request: &Request, files: &Files) -> String {
    let stem = request.name.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "_");
    let (stem, extension) = (
        &stem[..stem.floor_char_boundary(LONGEST_STEM)],
        if request.pattern.query().is_some() { "rq" } else { "loom" },
    );
    let mut paths = (1..).map(|number| {
        format!(
            "requests/{stem}{}.{extension}",
            if number == 1 { String::new() } else { format!("-{number}") }
        )
    });
    paths
        .find(|path| files.keys().all(|other| other.to_lowercase() != path.to_lowercase()))
        .expect("the numbers never end")
}
