//! Reports of damage in a data folder, worded for the operator.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use eventloom_history::FileDamage;
use eventloom_model::Timestamp;

use crate::folder::{DAMAGED_STATE_FILE, HISTORY_FOLDER, STATE_FILE};

/// At most this many places are reported individually.
const MOST_PLACES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Damage {
    /// One bit of the log's record at this position has flipped.
    Corrected(u64),
    /// These positions of the log cannot be read.
    Lost {
        positions: Range<u64>,
        /// What their first bytes seem to say.
        content: Option<String>,
        /// The nearest arrivals of readings.
        after: Option<Timestamp>,
        before: Option<Timestamp>,
    },
    /// In a file of the history.
    History(FileDamage),
    /// The folder is damaged in more places than are reported.
    Widespread,
    /// The database has been built anew.
    Database { cause: String },
    /// This file held only redundant data, and has been rewritten.
    Rewritten(&'static str),
}

/// Reports each damage once, however often it is read.
#[derive(Default)]
pub(crate) struct DamageReport {
    /// Each a file of the history and an offset, or an empty name and a position of the log.
    places: BTreeSet<(String, u64)>,
    /// Those in the log, by position.
    losses: BTreeMap<u64, Damage>,
    unreported: Vec<Damage>,
    has_losses: bool,
}

impl Damage {
    pub(crate) fn lost(positions: Range<u64>, content: Option<String>) -> Self {
        Self::Lost { positions, content, after: None, before: None }
    }
}

impl DamageReport {
    pub fn note(&mut self, damage: Damage) {
        self.has_losses |= matches!(
            damage,
            Damage::Lost { .. } | Damage::History(FileDamage::Lost { .. } | FileDamage::Earlier { .. })
        );
        let place = match &damage {
            Damage::Corrected(position) | Damage::History(FileDamage::Earlier { cursor: position, .. }) => {
                (String::new(), *position)
            }
            Damage::Lost { positions, .. } => {
                self.losses.insert(positions.start, damage.clone());
                (String::new(), positions.start)
            }
            Damage::History(
                FileDamage::Harmless { file, offset } | FileDamage::Lost { file, offset, .. },
            ) => (file.clone(), *offset),
            _ => return self.unreported.push(damage),
        };
        if self.places.len() <= MOST_PLACES && self.places.insert(place) {
            self.unreported.push(if self.places.len() > MOST_PLACES { Damage::Widespread } else { damage });
        }
    }

    pub fn take(&mut self) -> Vec<Damage> {
        std::mem::take(&mut self.unreported)
    }

    /// The first losses in this part of the log, each with its position.
    pub fn losses_in(&self, positions: Range<u64>) -> Vec<(u64, Damage)> {
        self.losses
            .range(positions)
            .take(MOST_PLACES)
            .map(|(start, damage)| (*start, damage.clone()))
            .collect()
    }

    pub fn has_losses(&self) -> bool {
        self.has_losses
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Corrected(position) => write!(
                f,
                "the log is damaged in one bit of the record at position {position}; \
                 its checksum has corrected that, and nothing is lost"
            )?,
            Self::Lost { positions: Range { start, end }, content, after, before } => {
                write!(
                    f,
                    "the log is damaged from position {start} to {end}, and these {} bytes are lost",
                    end - start
                )?;
                if let Some(content) = content {
                    write!(f, "; they seem to begin with {content}")?;
                }
                match (after, before) {
                    (Some(after), Some(before)) => write!(f, "; they were stored from {after} to {before}")?,
                    (Some(after), None) => write!(f, "; they were stored at {after} or later")?,
                    (None, Some(before)) => write!(f, "; they were stored by {before}")?,
                    (None, None) => {}
                }
                write!(f, "; matches that depend on them may be missing or wrong")?;
            }
            Self::History(FileDamage::Harmless { file, offset }) => write!(
                f,
                "{HISTORY_FOLDER}/{file} is damaged at byte {offset}; its checksum or its second index has \
                 recovered the data, and nothing is lost"
            )?,
            Self::History(FileDamage::Lost { file, offset, content }) => write!(
                f,
                "{HISTORY_FOLDER}/{file} is damaged at byte {offset}, and has lost {content}; matches that \
                 depend on lost readings may be missing or wrong"
            )?,
            Self::History(FileDamage::Earlier { description, .. }) => return f.write_str(description),
            Self::Widespread => write!(
                f,
                "the data folder is damaged in more than {MOST_PLACES} places, and more may be lost"
            )?,
            Self::Database { cause } => write!(
                f,
                "{STATE_FILE} is damaged ({cause}), and has been rebuilt from the snapshot and the log; \
                 measured figures may be older; the old file, if any, is kept as {DAMAGED_STATE_FILE}"
            )?,
            Self::Rewritten(file) => {
                write!(f, "the file `{file}` was damaged, and has been rewritten; nothing is lost")?;
            }
        }
        write!(f, "; check the disk")
    }
}
