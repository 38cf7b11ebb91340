//! The dashboard, as it is built in `web/dist`. Only this package reaches that folder.

use eventloom_server::Dashboard;
use include_dir::{Dir, include_dir};

static BUILT: Dir = include_dir!("$CARGO_MANIFEST_DIR/web/dist");

pub fn files() -> Dashboard {
    let files = BUILT.files().chain(BUILT.dirs().flat_map(Dir::files));
    files.map(|file| (file.path().to_string_lossy().replace('\\', "/"), file.contents())).collect()
}
