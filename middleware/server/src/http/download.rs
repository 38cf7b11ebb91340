//! Downloads of any length, as CSV or JSON Lines. The reply is written in full to a temporary file before it is sent,
//! so a failure cannot look like the end of the data.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use eventloom_connectors::Table;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_stream::wrappers::ReceiverStream;
use utoipa::ToSchema;

const CHUNK: u64 = 256 << 10;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum ListFormat {
    #[default]
    Json,
    Csv,
    Jsonl,
}

pub(super) enum Download {
    Csv(Box<Table>),
    Lines(BufWriter<File>),
}

impl Download {
    /// Starts a download, or returns None for the JSON format. `kind` and `labels` give a table's first columns.
    pub fn begin(format: ListFormat, kind: &str, labels: &[&str]) -> io::Result<Option<Self>> {
        Ok(match format {
            ListFormat::Json => None,
            ListFormat::Csv => Some(Self::Csv(Table::new(kind, labels)?.into())),
            ListFormat::Jsonl => Some(Self::Lines(BufWriter::new(tempfile::tempfile()?))),
        })
    }

    /// Takes a JSON object.
    pub fn add(&mut self, entry: &str) -> io::Result<()> {
        match self {
            Self::Csv(table) => table.add(entry),
            Self::Lines(file) => writeln!(file, "{entry}"),
        }
    }

    /// Builds the response, which a browser saves as `name`. Blocks.
    pub fn finish(self, name: &str) -> io::Result<Response> {
        let (mut file, media_type, extension) = match self {
            Self::Lines(file) => (file.into_inner()?, "application/x-ndjson", "jsonl"),
            Self::Csv(table) => {
                let file = tempfile::tempfile()?;
                table.write_csv(&file)?;
                (file, "text/csv; charset=utf-8", "csv")
            }
        };
        let (length, (sender, chunks)) = (file.stream_position()?, tokio::sync::mpsc::channel(2));
        file.rewind()?;
        tokio::task::spawn_blocking(move || {
            loop {
                let mut chunk = Vec::new();
                let read = (&file).take(CHUNK).read_to_end(&mut chunk);
                let is_last = !matches!(read, Ok(1..));
                if sender.blocking_send(read.map(|_| chunk)).is_err() || is_last {
                    return;
                }
            }
        });
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let disposition = format!("attachment; filename=\"{name}.{extension}\"");
        let headers = [
            (CONTENT_TYPE, media_type.to_owned()),
            (CONTENT_DISPOSITION, disposition),
            (CONTENT_LENGTH, length.to_string()),
        ];
        Ok((headers, Body::from_stream(ReceiverStream::new(chunks))).into_response())
    }
}

/// States the units of a service's readings in each of them, since a file is read apart from the service.
pub(super) struct UnitLabels {
    units: Map<String, Value>,
    /// The end of an entry that has them.
    ending: String,
}

impl UnitLabels {
    pub fn new(units: Map<String, Value>) -> Self {
        Self { ending: format!(",\"units\":{}}}", json!(units)), units }
    }

    /// A reading from before an edit keeps the units that it states.
    pub fn add_to<'a>(&self, entry: &'a str) -> Cow<'a, str> {
        if self.units.is_empty() {
            return entry.into();
        }
        if !entry.contains("\"units\":{") {
            return [entry.strip_suffix('}').unwrap_or(entry), &self.ending].concat().into();
        }
        let (mut reading, mut units) =
            (serde_json::from_str::<Value>(entry).unwrap_or_default(), self.units.clone());
        units.extend(reading["units"].as_object().cloned().unwrap_or_default());
        reading["units"] = units.into();
        reading.to_string().into()
    }
}
