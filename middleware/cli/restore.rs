//! `eventloom restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use eventloom_model::BadInput;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file that `eventloom backup` has written
    file: PathBuf,
    /// The data folder to make. It must hold no data yet
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let file = File::open(&arguments.file).map_err(|error| {
        BadInput::new(format!("cannot be opened: {error}"), "check the path and its permissions")
            .in_file(arguments.file.display())
    })?;
    eventloom_server::restore(BufReader::new(file), &arguments.data)?;
    eprintln!(
        "restored into {}; a server on it starts with its outputs off, until PUT /api/v1/outputs with {{\"enabled\": true}}",
        arguments.data.display()
    );
    Ok(())
}
