//! The open database. It recovers from a failed write, and caches each stream's last cursor.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use crate::folder::STATE_FILE;
use crate::log::{Log, lock};
use crate::replay;
use crate::state::{State, Tables};

pub(crate) struct Database {
    /// None for a scratch copy.
    folder: Option<PathBuf>,
    /// None if it could not be opened again after a failure.
    state: RwLock<Option<State>>,
    /// Held during a write. A failure rolls back earlier writes, so no write may start before the failure is recorded.
    writing: Mutex<()>,
    /// Why the state is behind the log, if it is.
    behind: Mutex<Option<String>>,
    /// Each stream's last cursor. A reader that is up to date need not touch the database.
    lasts: Mutex<BTreeMap<String, u64>>,
}

impl Database {
    pub fn new(folder: Option<PathBuf>, state: State) -> Self {
        let (writing, behind, lasts) = Default::default();
        Self { folder, state: Some(state).into(), writing, behind, lasts }
    }

    pub fn read<T>(&self, work: impl FnOnce(&State) -> io::Result<T>) -> io::Result<T> {
        let state = self.state.read().unwrap_or_else(PoisonError::into_inner);
        work(state.as_ref().ok_or_else(|| io::Error::other("its database is closed after a failed write"))?)
    }

    pub fn write<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&mut Tables) -> Result<T, redb::Error>,
    ) -> io::Result<T> {
        let _writing = lock(&self.writing);
        self.health()?;
        self.read(|state| state.write(durable, work)).inspect_err(|error| {
            *lock(&self.behind) = Some(error.to_string());
            // For the sake of readers. If it fails, `catch_up` tries again.
            _ = self.reopen();
        })
    }

    /// Flushes what has been written so far without blocking writes. A durable write then blocks them only to flush the
    /// rest.
    pub fn write_back(&self) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        File::options().write(true).open(folder.join(STATE_FILE))?.sync_data()
    }

    pub fn lasts(&self) -> MutexGuard<'_, BTreeMap<String, u64>> {
        lock(&self.lasts)
    }

    /// An error while it is behind the log.
    pub fn health(&self) -> io::Result<()> {
        lock(&self.behind).clone().map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    /// Applies what the log has and the database lacks.
    pub fn catch_up(&self, log: &Log) -> io::Result<()> {
        let _writing = lock(&self.writing);
        let lasts = self.read(|state| replay::catch_up(state, log).and_then(|()| state.lasts()));
        *self.lasts() = lasts.inspect_err(|_| _ = self.reopen())?;
        *lock(&self.behind) = None;
        Ok(())
    }

    /// Reopens the database. The database refuses everything after one failed write, until it is opened again.
    fn reopen(&self) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        *state = None;
        *state = Some(State::open(folder)?);
        Ok(())
    }
}
