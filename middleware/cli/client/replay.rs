//! `eventloom replay`: recorded rows, sent to a server in the order of their times and at their own pace.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use eventloom_connectors::{Format, Router, read_services};
use eventloom_model::{
    Descriptions, Offer, QualityUpdate, Reading, Service, ServiceId, Status, Timestamp, Value,
};
use eventloom_server::Tally;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value as Json, json};

use super::publish::Totals;
use super::{Client, Connection, json, show};
use crate::failure::Failure;
use crate::run::event_files::ReadOptions;
use crate::run::recording::Recording;

/// Rows that are due together go in calls of about this many bytes.
const BATCH: usize = 1 << 20;
const ROUTES: [&str; 2] = ["events", "qos"];
const EVENTS: usize = 0;
const QOS: usize = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// Readings, in any order: CSV, JSON, JSON Lines or any other format that a server reads. `-` is standard input. ID=FILE gives one file its --service-id, and MAPPING.json=FILE its --mapping
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Files of quality updates, to interleave with the readings
    #[arg(long, value_name = "FILE", num_args = 1..)]
    qos: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadOptions,
    /// Playback speed as a multiple of the recorded pace, or `max`. The rows keep their timestamps
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = speed)]
    speed: f64,
    #[command(flatten)]
    connection: Connection,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    let factor = if text == "max" { Some(f64::INFINITY) } else { text.parse().ok() };
    factor.filter(|factor| *factor >= 0.001).ok_or("write a number from 0.001 up, or `max`")
}

struct Sender<'a> {
    client: &'a Client,
    speed: f64,
    /// The time of the first row, and when that was due.
    start: Option<(Timestamp, Instant)>,
    route: usize,
    batch: Vec<u8>,
    totals: [Totals; 2],
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let client = arguments.connection.open()?;
    let Descriptions { services, vocabulary, .. } = descriptions(&client)?;
    let synonyms = vocabulary.same.iter().chain(&vocabulary.equivalent).map(|(own, other)| (other, own));
    let router = Router::new((0..).map(ServiceId).zip(&services)).with_synonyms(synonyms);
    let Recording { readings, updates, events, qos, .. } =
        Recording::read(&arguments.files, &arguments.qos, &router, &arguments.reading, false)?;
    let totals = [unsent(&events), unsent(&qos)];
    let mut sender = Sender {
        client: &client,
        speed: arguments.speed,
        start: None,
        route: EVENTS,
        batch: Vec::new(),
        totals,
    };
    let mut updates = updates.into_iter().peekable();
    for row in readings.finish()? {
        let (id, reading) = row?;
        while let Some((time, id, update)) = updates.next_if(|(time, ..)| *time <= reading.time) {
            sender.add(QOS, time, &update_row(&services[id.index()], &update))?;
        }
        sender.add(EVENTS, reading.time, &reading_row(&services[id.index()], &reading))?;
    }
    for (time, id, update) in updates {
        sender.add(QOS, time, &update_row(&services[id.index()], &update))?;
    }
    sender.flush()?;
    let [events, qos] = sender.totals.map(|totals| totals.to_json());
    Ok(writeln!(io::stdout(), "{}", json!({"events": events, "qos": qos}))?)
}

/// Fetches the service descriptions, which say which field holds a row's time, and in which zone.
fn descriptions(client: &Client) -> Result<Descriptions, Failure> {
    let mut described = show::items(&client.get(&["services"])?["services"]).to_vec();
    if described.is_empty() {
        return Ok(Descriptions::default());
    }
    described.iter_mut().filter_map(Json::as_object_mut).for_each(|service| _ = service.remove("live"));
    Ok(read_services(Json::from(described).to_string().as_bytes(), Some(Format::Json))?.0)
}

/// The rows that were set aside as the files were read.
fn unsent(tally: &Tally) -> Totals {
    let (mut totals, mut counts) = (Totals::default(), tally.to_json());
    (counts["read"], counts["accepted"]) = ((tally.invalid + tally.unrouted).into(), 0.into());
    totals.add(&counts, None);
    totals
}

fn row(service: &Service, time: Option<Timestamp>) -> Json {
    // A service that builds its time from several fields reads `time` where those are missing.
    let field = service.time_field.as_deref().filter(|field| !field.contains('{')).unwrap_or("time");
    json!({"service": service.id, field: time.map(|time| time.to_string())})
}

fn reading_row(service: &Service, reading: &Reading) -> Json {
    let mut row = row(service, Some(reading.time));
    if let Some(id) = reading.id {
        row["id"] = id.to_string().into();
    }
    let fields = match service.offer {
        Offer::Readings(_) => &mut row,
        Offer::Matches(_) => {
            (row["start"], row["end"]) = (reading.start.to_string().into(), reading.time.to_string().into());
            &mut row["values"]
        }
    };
    for (at, (column, value)) in service.columns().iter().zip(&reading.values).enumerate() {
        // Under this name a derived value is taken as it is, and not computed again.
        let is_derived = service.observed().get(at).is_some_and(|one| one.formula.is_some());
        fields[if is_derived { format!("values.{column}") } else { column.to_string() }] = match value {
            Value::Unknown => Json::Null,
            Value::Bool(truth) => json!(truth),
            Value::Number(number) => json!(number.0),
            Value::Text(text) => json!(text),
        };
    }
    row
}

fn update_row(service: &Service, update: &QualityUpdate) -> Json {
    let mut row = row(service, update.time);
    update.figures.iter().for_each(|(metric, figure)| row[metric.field()] = json!(figure));
    row["status"] = json!(update.status.map(|status| if status == Status::Up { "up" } else { "down" }));
    row["progress"] = json!(update.progress.map(|time| time.to_string()));
    row
}

impl Sender<'_> {
    /// Waits until the row is due. One with no time is due at once.
    fn add(&mut self, route: usize, time: Timestamp, row: &Json) -> Result<(), Failure> {
        if route != self.route || self.batch.len() >= BATCH {
            self.flush()?;
        }
        if time != Timestamp::MIN {
            let (first, began) = *self.start.get_or_insert((time, Instant::now()));
            let due = Duration::from_secs_f64((time - first).0 as f64 / 1e3 / self.speed);
            if due > began.elapsed() {
                self.flush()?;
                std::thread::sleep(due.saturating_sub(began.elapsed()));
            }
        }
        self.route = route;
        Ok(writeln!(self.batch, "{row}")?)
    }

    fn flush(&mut self) -> Result<(), Failure> {
        if !self.batch.is_empty() {
            let call = self
                .client
                .call(Method::POST, &[ROUTES[self.route]])
                .header(CONTENT_TYPE, "application/json");
            self.totals[self.route].add(&json(call.body(std::mem::take(&mut self.batch)))?, None);
        }
        Ok(())
    }
}
