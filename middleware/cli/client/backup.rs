//! `eventloom backup`.

use std::io;
use std::path::{Path, PathBuf};

use reqwest::Method;

use super::{Connection, send};
use crate::failure::Failure;
use crate::files;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write. An existing file is replaced only once the backup is complete
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let (client, path) = (arguments.connection.open()?, &arguments.file);
    let unwritable = |error| files::unwritable(path, &error);
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
    let bytes = io::copy(&mut send(client.call(Method::GET, &["backup"]))?, &mut draft)
        .map_err(|error| io::Error::other(format!("the backup's download is incomplete: {error}")))?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|error| unwritable(error.error))?;
    eprintln!("wrote {bytes} bytes to {}", path.display());
    Ok(())
}
