//! The files of readings that a command is given, and how each is to be read.

use std::path::{Path, PathBuf};

use eventloom_connectors::{BUILT_IN_MAPPINGS, IdTemplate, Mapping};
use eventloom_model::BadInput;
use eventloom_server::documents;

use crate::files;

#[derive(Default, clap::Args, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadOptions {
    /// A template that builds each row's service id from its fields, such as traffic-{REPORT_ID}
    #[arg(long, value_name = "TEMPLATE")]
    service_id: Option<String>,
    /// A JSON mapping that locates the service, time and values in the files, or the name of a built-in mapping
    #[arg(long, value_name = "FILE")]
    pub mapping: Option<PathBuf>,
    /// The message topic, for a mapping that reads fields from it
    #[arg(long, value_name = "TOPIC")]
    pub topic: Option<String>,
}

pub struct EventFile {
    pub path: PathBuf,
    pub mapping: Mapping,
}

impl ReadOptions {
    pub fn template(&self) -> Result<Option<IdTemplate>, BadInput> {
        self.service_id.as_deref().map(IdTemplate::parse).transpose()
    }

    /// In the order of their names, so that the order on the command line never matters.
    pub fn files(&self, arguments: &[PathBuf]) -> Result<Vec<EventFile>, BadInput> {
        let shared = self.mapping.as_deref().map(mapping).transpose()?.unwrap_or_default();
        let file = |argument: &PathBuf| {
            // A path that exists is taken as it is.
            let prefixed =
                argument.to_str().and_then(|text| text.split_once('=')).filter(|_| !argument.exists());
            let (mapping, id) = match prefixed {
                Some((own, _)) if files::extension(own.as_ref()) == "json" => (mapping(own.as_ref())?, None),
                Some((id, _)) => (shared.clone(), Some(id)),
                None => (shared.clone(), self.service_id.as_deref()),
            };
            let id = id.or(self.service_id.as_deref().filter(|_| !mapping.names_service()));
            let mapping = if let Some(id) = id { mapping.with_service(id)? } else { mapping };
            Ok(EventFile { path: prefixed.map_or(argument.clone(), |(_, path)| path.into()), mapping })
        };
        let mut files = arguments.iter().map(file).collect::<Result<Vec<_>, BadInput>>()?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }
}

fn mapping(path: &Path) -> Result<Mapping, BadInput> {
    if let Some((_, text)) =
        BUILT_IN_MAPPINGS.iter().find(|(name, _)| path == Path::new(name) && !path.exists())
    {
        return documents::mapping(text.as_bytes());
    }
    documents::mapping(&files::read(path)?).map_err(|error| error.in_file(path.display()))
}
