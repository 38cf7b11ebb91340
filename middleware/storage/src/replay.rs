//! Bringing the database up to the log's end, or building it anew from the snapshot and the log.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use crate::batch::{COMMIT, Change, Step};
use crate::damage::Damage;
use crate::folder::{self, DAMAGED_STATE_FILE, DRAFT_STATE_FILE, STATE_FILE};
use crate::log::Log;
use crate::record::damaged;
use crate::snapshot;
use crate::state::{APPLIED, State};

/// About so many steps are applied at a time.
const STEPS_AT_ONCE: usize = 10_000;
/// No log gets this far.
const LAST_POSITION: u64 = 1 << 62;

/// Applies the log's changes after a position. `select` may leave a step out, or put others before it.
fn replay(
    state: &State,
    log: &Log,
    from: u64,
    mut select: impl FnMut(u64, Step, &mut Vec<Step>),
) -> io::Result<()> {
    let mut steps = Vec::new();
    log.scan(from, |position, body| {
        if let Some(step) = Step::read(body)? {
            select(position, step, &mut steps);
        } else if body == [COMMIT] && steps.len() >= STEPS_AT_ONCE {
            state.write(true, |tables| tables.replay(&std::mem::take(&mut steps), position))?;
        }
        Ok(true)
    })?;
    let end = log.span().end;
    if from < end { state.write(true, |tables| tables.replay(&steps, end)) } else { Ok(()) }
}

/// Applies what the log has and the database lacks.
pub(crate) fn catch_up(state: &State, log: &Log) -> io::Result<()> {
    log.repair()?;
    replay(state, log, state.mark(APPLIED)?.unwrap_or(0), |_, step, steps| steps.push(step))
}

/// Opens the database, or rebuilds it if it is damaged or is behind the log's beginning. `covered` is the position
/// of a sound snapshot, or 0.
pub(crate) fn open_state(folder: &Path, log: &mut Log, covered: u64) -> io::Result<State> {
    let (start, existed) = (log.span().start, folder.join(STATE_FILE).exists());
    let opened = State::open(folder).and_then(|state| match state.mark(APPLIED)?.unwrap_or(0) {
        applied if applied > LAST_POSITION => Err(damaged(format!("it is at position {applied}"))),
        applied => Ok((state, applied)),
    });
    let cause = match opened {
        Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
        Err(error) => error.to_string(),
        Ok(_) if !existed && !log.span().is_empty() => "it is missing".to_owned(),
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
            // Or the next start would take the empty one for sound.
            fs::remove_file(folder.join(STATE_FILE))?;
        }
        return Err(damaged(format!("{STATE_FILE} cannot be read ({cause}), and nor can its snapshot")));
    }
    log.keep_through(covered);
    rebuild(folder, log, covered)?;
    log.note(Damage::Database { cause, is_whole: start == 0 });
    State::open(folder)
}

/// The damaged file stays in place until the new one is whole, so this can be interrupted and run again.
fn rebuild(folder: &Path, log: &Log, covered: u64) -> io::Result<()> {
    let (state, start) = (State::draft(folder)?, log.span().start);
    let (mut documents, mut heads) = (Vec::new(), Vec::new());
    if covered > 0 {
        snapshot::read(folder, |step| {
            if matches!(step, Step::Head { .. }) { &mut heads } else { &mut documents }.push(step);
            if documents.len() >= STEPS_AT_ONCE {
                state.write(true, |tables| tables.replay(&std::mem::take(&mut documents), start))?;
            }
            Ok(())
        })?;
    }
    state.write(true, |tables| tables.replay(&documents, start))?;
    // Before the snapshot, an entry's cursor is known only once the log has stated one of its stream.
    let mut numbered = BTreeSet::new();
    replay(&state, log, start, |position, step, steps| {
        let is_wanted = match &step {
            _ if position > covered => {
                steps.append(&mut heads);
                true
            }
            Step::Change(Change::Put { .. }) => false,
            Step::Change(Change::Append { stream, .. }) => start == 0 || numbered.contains(stream),
            Step::Head { stream, .. } | Step::Change(Change::Clear { stream }) => {
                numbered.insert(stream.clone());
                true
            }
        };
        steps.extend(is_wanted.then_some(step));
    })?;
    state.write(true, |tables| tables.replay(&heads, log.span().end))?;
    drop(state);
    fs::rename(folder.join(STATE_FILE), folder.join(DAMAGED_STATE_FILE))?;
    fs::rename(folder.join(DRAFT_STATE_FILE), folder.join(STATE_FILE))?;
    folder::sync(folder)
}
