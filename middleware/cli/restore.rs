//! `eventloom restore`.

use std::io::BufReader;
use std::path::PathBuf;

use eventloom_model::BadInput;
use eventloom_server::{Config, restore_cluster};

use crate::failure::Failure;
use crate::files;
use crate::serve::{broker_urls, runtime};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file that `eventloom backup` has written
    file: PathBuf,
    /// The data folder to create. It must contain no data yet
    #[arg(long, value_name = "DIR", required_unless_present_any = ["cluster", "config"])]
    data: Option<PathBuf>,
    /// Restore into the cluster on this NATS broker instead. The cluster must never have been started
    #[arg(long, value_name = "URLS", conflicts_with = "data")]
    cluster: Option<String>,
    /// The cluster's configuration, for its name, its partitions and its login
    #[arg(long, value_name = "FILE", conflicts_with = "data")]
    config: Option<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let file = files::open(&arguments.file)?;
    let place = if let Some(folder) = &arguments.data {
        eventloom_server::restore(BufReader::new(file), folder)?;
        folder.display().to_string()
    } else {
        let mut config = Config::load(arguments.config.as_deref())?;
        config.cluster.url =
            arguments.cluster.as_deref().map(broker_urls).transpose()?.or(config.cluster.url);
        if !config.cluster.is_set() {
            Err(BadInput::new(
                "no cluster is named",
                "add --cluster nats://HOST:PORT, or use --data DIR alone",
            ))?;
        }
        let remarks = runtime()?.block_on(restore_cluster(BufReader::new(file), &config))?;
        remarks.iter().for_each(|remark| eprintln!("warning: {remark}"));
        format!("the cluster {}", config.cluster.name)
    };
    eprintln!(
        "restored into {place}; a server on it starts with its outputs off, until PUT /api/v1/outputs with {{\"enabled\": true}}"
    );
    Ok(())
}
