//! Bringing the database up to the log's end, or building it anew from the snapshot and the log.

use std::path::Path;
use std::{fs, io};

use eventloom_history::record::damaged;
use eventloom_history::sync_folder;

use crate::batch::{COMMIT, Step};
use crate::damage::Damage;
use crate::folder::{DAMAGED_STATE_FILE, DRAFT_STATE_FILE, HISTORY_FOLDER, STATE_FILE};
use crate::log::Log;
use crate::state::{APPLIED, State, plain};
use crate::stream_files::file_name;
use crate::{rows, snapshot};

/// About this many steps are applied at a time.
const STEPS_AT_ONCE: usize = 10_000;
/// No log gets this far.
const LAST_POSITION: u64 = 1 << 62;

/// Applies what the log has and the database lacks.
pub(crate) fn catch_up(state: &State, log: &Log) -> io::Result<()> {
    log.repair()?;
    let from = state.mark(APPLIED)?.unwrap_or(0);
    let mut steps = Vec::new();
    log.scan(from, |position, body| {
        if let Some(step) = Step::read(body)? {
            steps.push(step);
        } else if body == [COMMIT] && steps.len() >= STEPS_AT_ONCE {
            state.write(true, |tables| tables.replay(&std::mem::take(&mut steps), position))?;
        }
        Ok(true)
    })?;
    // Even with no steps, since this also creates any table that is missing.
    state.write(true, |tables| tables.replay(&steps, log.span().end))
}

/// Opens the database, or rebuilds it if it is damaged or is behind the log's beginning. `covered` is the position
/// of a sound snapshot, or 0.
pub(crate) fn open_state(folder: &Path, log: &mut Log, covered: u64) -> io::Result<State> {
    let (start, existed) = (log.span().start, folder.join(STATE_FILE).exists());
    let opened = State::open(folder).and_then(|state| match state.mark(APPLIED)?.unwrap_or(0) {
        applied if applied > LAST_POSITION => {
            Err(damaged(format!("its log position, {applied}, is out of range")))
        }
        applied => Ok((state, applied)),
    });
    let cause = match opened {
        Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
        Err(error) => error.to_string(),
        Ok(_) if !existed && log.span().end.max(covered) > 0 => "it is missing".to_owned(),
        Ok((_, applied)) if applied < start && covered >= start => "it is older than the log".to_owned(),
        Ok((state, applied)) => {
            if applied < start {
                log.note(Damage::lost(applied..start, None));
            }
            log.keep_through(applied);
            return Ok(state);
        }
    };
    if covered < start {
        if !existed {
            // Otherwise the next start would take the empty database for a valid one.
            fs::remove_file(folder.join(STATE_FILE))?;
        }
        return Err(damaged(format!("{STATE_FILE} cannot be read ({cause}), and nor can its snapshot")));
    }
    log.keep_through(covered);
    rebuild(folder, log, covered)?;
    log.note(Damage::Database { cause });
    State::open(folder)
}

/// Rebuilds the database. The damaged file stays until the new one is complete, so this can be interrupted and rerun.
fn rebuild(folder: &Path, log: &Log, covered: u64) -> io::Result<()> {
    let state = State::draft(folder)?;
    if covered > 0 {
        state.write(true, |tables| {
            snapshot::read(folder, |body| rows::insert(body, tables).map_err(plain))?;
            // Retention may have dropped files since the snapshot.
            let history = folder.join(HISTORY_FOLDER);
            Ok(tables.files.retain(|_, (number, ..)| history.join(file_name(number)).exists())?)
        })?;
    }
    catch_up(&state, log)?;
    drop(state);
    fs::rename(folder.join(STATE_FILE), folder.join(DAMAGED_STATE_FILE))?;
    fs::rename(folder.join(DRAFT_STATE_FILE), folder.join(STATE_FILE))?;
    sync_folder(folder)
}
