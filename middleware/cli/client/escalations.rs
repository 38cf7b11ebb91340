//! `eventloom escalations`.

use clap::ValueEnum;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Connection, json, send, show};
use crate::failure::Failure;

const COLUMNS: [(&str, &str); 8] = [
    ("ID", "/id"),
    ("STREAM", "/stream"),
    ("REQUEST", "/request"),
    ("STRATEGY", "/strategy"),
    ("PARAMETERS", "/parameters"),
    ("STATE", "/state"),
    ("BY", "/by"),
    ("DETAIL", "/detail"),
];
const PARAMETERS: [&str; 7] = ["share", "after", "interval_ms", "most", "order", "rate", "peer"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start an overload strategy on a stream or a request
    Start {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        measure: Measure,
    },
    /// List the operators' and the controller's escalations
    List {
        /// Print the server's whole reply
        #[arg(long)]
        json: bool,
    },
    /// Pause an escalation. Its deferred readings are then processed
    Pause {
        /// The escalation's id, as `list` shows it
        id: u64,
    },
    /// Resume a paused escalation
    Resume {
        /// The escalation's id, as `list` shows it
        id: u64,
    },
    /// Give an escalation another strategy, or other parameters
    Replace {
        /// The escalation's id, as `list` shows it
        id: u64,
        #[command(flatten)]
        measure: Measure,
    },
    /// Stop an escalation. Its deferred readings are then processed
    Stop {
        /// The escalation's id, as `list` shows it
        id: u64,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// Apply it to the readings of the service with this id
    #[arg(long, value_name = "ID")]
    stream: Option<String>,
    /// Apply it to the request with this name
    #[arg(long, value_name = "NAME")]
    request: Option<String>,
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
enum Strategy {
    /// Keep the first --most readings of each --interval-ms
    ShedInterval,
    /// Keep --after readings, shed one, and repeat
    ShedCount,
    /// Shed a --share at random
    ShedProbability,
    /// Shed the --share that is least likely to complete a match
    ShedSemantic,
    /// Queue readings on disk, and process them as capacity and --rate allow
    Defer,
    /// Run a --share of a request's instances on a --peer
    Forward,
    /// Move a request to the plan with the least bandwidth
    Replan,
    /// Answer senders with 429, and pause brokers and polls
    Refuse,
}

// Each flag has the name of its field in the API.
#[derive(clap::Args)]
struct Measure {
    /// What to do about the overload
    strategy: Strategy,
    /// The share to shed or forward: above 0 and at most 1
    #[arg(long)]
    share: Option<f64>,
    /// How many readings to keep before each that is shed
    #[arg(long, value_name = "N")]
    after: Option<u32>,
    /// The length of an interval
    #[arg(long, value_name = "MS")]
    interval_ms: Option<u32>,
    /// How many readings to keep in each interval
    #[arg(long, value_name = "N")]
    most: Option<u32>,
    /// The order in which deferred readings are processed [default: oldest_first]
    #[arg(long, value_parser = ["oldest_first", "newest_first"])]
    order: Option<String>,
    /// The most deferred readings to process a second. 0 keeps them all on disk
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// The peer, or a cluster's worker, to forward to [default: any]
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
}

impl Measure {
    fn to_json(&self) -> Value {
        let Self { strategy, share, after, interval_ms, most, order, rate, peer } = self;
        json!({"strategy": strategy, "share": share, "after": after, "interval_ms": interval_ms, "most": most,
            "order": order, "rate": rate, "peer": peer})
    }
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    let client = arguments.connection.open()?;
    let one = |method, id: u64, more: &[&str]| {
        client.call(method, &[&["escalations", &id.to_string()], more].concat())
    };
    let call = match arguments.action {
        Action::Start { target, measure } => {
            let mut order = measure.to_json();
            (order["stream"], order["request"]) = (json!(target.stream), json!(target.request));
            client.call(Method::POST, &["escalations"]).json(&order)
        }
        Action::List { json: true } => return Ok(show::document(&client.get(&["escalations"])?)?),
        Action::List { json: false } => {
            let reply = client.get(&["escalations"])?;
            for node in show::items(&reply["unanswered"]).iter().map(show::text) {
                eprintln!("warning: {node} has not answered, so its controller's escalations are missing");
            }
            return table(show::items(&reply["escalations"]));
        }
        Action::Pause { id } => one(Method::POST, id, &["pause"]),
        Action::Resume { id } => one(Method::POST, id, &["resume"]),
        Action::Replace { id, measure } => one(Method::PUT, id, &[]).json(&measure.to_json()),
        Action::Stop { id } => return send(one(Method::DELETE, id, &[])).map(drop),
    };
    table(&[json(call)?])
}

fn table(escalations: &[Value]) -> Result<(), Failure> {
    let with_parameters = |escalation: &Value| {
        let given = PARAMETERS.iter().filter(|name| !escalation[name].is_null());
        let mut row = escalation.clone();
        row["parameters"] = given.map(|name| format!("{name} {}", show::text(&escalation[name]))).collect();
        row
    };
    Ok(show::table(&escalations.iter().map(with_parameters).collect::<Vec<_>>(), &COLUMNS)?)
}
