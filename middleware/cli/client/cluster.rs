//! `eventloom cluster`.

use serde_json::{Value, json};

use super::{Connection, show};
use crate::failure::Failure;

const COLUMNS: [(&str, &str); 10] = [
    ("NAME", "/name"),
    ("ROLE", "/role"),
    ("STATE", "/state"),
    ("LEADER", "/steward"),
    ("PARTITIONS", "/partitions"),
    ("INSTANCES", "/instances"),
    ("READINGS/S", "/rate"),
    ("BUSY", "/busy"),
    ("LAG", "/lag"),
    ("VERSION", "/version"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the server's whole reply
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let cluster = arguments.connection.open()?.get(&["cluster"])?;
    if arguments.json {
        return Ok(show::document(&cluster)?);
    }
    show::table(&show::items(&cluster["nodes"]).iter().map(row).collect::<Vec<_>>(), &COLUMNS)?;
    if cluster["broker"]["connected"] == false {
        eprintln!(
            "warning: {} has lost its connection to the broker, so this list is out of date",
            show::text(&cluster["node"])
        );
    }
    if let count @ 1.. = show::items(&cluster["unassigned"]).len() {
        eprintln!("warning: no worker runs {count} of the {} partitions", cluster["partitions"]);
    }
    Ok(())
}

fn row(node: &Value) -> Value {
    let mut row = json!({
        "name": node["name"],
        "role": node["role"],
        "state": node["state"],
        "steward": (node["steward"] == true).then_some("yes"),
        "version": node["version"],
    });
    if node["role"] != "gateway" && node["state"] != "silent" {
        let figure = |name: &str| node[name].as_f64().unwrap_or_default();
        row["partitions"] = show::items(&node["partitions"]).len().into();
        row["instances"] = node["instances"].clone();
        row["rate"] = format!("{:.0}", figure("readings_per_second")).into();
        row["busy"] = format!("{:.0}%", figure("busy") * 100.0).into();
        row["lag"] = format!("{}ms", node["lag_ms"]).into();
    }
    row
}
