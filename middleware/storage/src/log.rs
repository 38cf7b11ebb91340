//! The append-only log. A position counts bytes from its first write ever, and a segment's file is
//! named after the position at which it starts.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use eventloom_history::record::{self, HEADER};
use eventloom_history::salvage::{self, Piece};
use eventloom_history::{Reporter, sync_folder};
use eventloom_model::Timestamp;

use crate::batch::{COMMIT, guess_content};
use crate::damage::{Damage, DamageReport};

const READ_BUFFER: u64 = 64 << 10;

pub(crate) struct Log {
    folder: PathBuf,
    /// What is on disk, oldest first. Never empty.
    segments: Mutex<Vec<Range<u64>>>,
    /// The last segment's file, unless a write to it has failed.
    tail: Mutex<Option<File>>,
    /// Where the last segment's file ended when it was opened.
    written: u64,
    damage: Arc<Mutex<DamageReport>>,
}

/// Locks a mutex and ignores poisoning: nothing that these locks guard is ever left half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn segment_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.log"))
}

impl Log {
    /// Opens the log. Anything after the last complete commit was never acknowledged, and is left out.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let mut segments = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let start = entry.file_name().to_str().and_then(|name| name.strip_suffix(".log")?.parse().ok());
            if let Some(start) = start {
                segments.push(start..entry.metadata()?.len().saturating_add(start));
            }
        }
        segments.sort_by_key(|segment| segment.start);
        let mut damage = DamageReport::default();
        for index in 1..segments.len() {
            let (end, next) = (segments[index - 1].end, segments[index].start);
            segments[index - 1].end = end.min(next);
            if end < next {
                damage.note(Damage::lost(end..next, None));
            }
        }
        let Range { start, end: written } = segments.pop().unwrap_or(0..0);
        let bytes = if start < written { fs::read(segment_path(&folder, start))? } else { Vec::new() };
        let size = committed_size(&bytes);
        segments.push(start..start + size as u64);
        if !is_torn(&bytes[size..]) {
            damage.note(Damage::lost(
                start + size as u64..written,
                bytes[size..].get(HEADER..).and_then(guess_content),
            ));
        }
        Ok(Self {
            folder,
            segments: segments.into(),
            tail: Mutex::default(),
            written,
            damage: Arc::new(damage.into()),
        })
    }

    /// A log that stays empty.
    pub fn none() -> Self {
        Self {
            folder: PathBuf::new(),
            segments: std::iter::once(0..0).collect::<Vec<_>>().into(),
            tail: Mutex::default(),
            written: 0,
            damage: Arc::default(),
        }
    }

    /// Call it before the first write, with a position that the log is known to have reached.
    pub fn keep_through(&mut self, position: u64) {
        let (mut segments, written) = (self.segments(), self.written);
        let Some(last) = segments.last_mut().filter(|last| last.end < position) else { return };
        last.end = position.min(written);
        if written < position {
            // A position never changes its meaning, so the log goes on after what is missing.
            segments.pop_if(|last| last.is_empty());
            segments.push(position..position);
            self.note(Damage::lost(written..position, None));
        }
    }

    pub fn note(&self, damage: Damage) {
        self.damage().note(damage);
    }

    /// Adds damage in the history to the same report.
    pub fn reporter(&self) -> Reporter {
        let report = self.damage.clone();
        Arc::new(move |damage| lock(&report).note(Damage::History(damage)))
    }

    pub fn damage(&self) -> MutexGuard<'_, DamageReport> {
        lock(&self.damage)
    }

    pub fn segments(&self) -> MutexGuard<'_, Vec<Range<u64>>> {
        lock(&self.segments)
    }

    /// The segments that are no longer written to, oldest first.
    pub fn sealed(&self) -> Vec<Range<u64>> {
        let segments = self.segments();
        segments[..segments.len() - 1].to_vec()
    }

    pub fn last(&self) -> Range<u64> {
        self.segments().last().cloned().unwrap_or_default()
    }

    pub fn span(&self) -> Range<u64> {
        let segments = self.segments();
        segments[0].start..segments[segments.len() - 1].end
    }

    pub fn file(&self, segment: &Range<u64>) -> io::Result<File> {
        File::open(segment_path(&self.folder, segment.start))
    }

    /// The time from a segment's creation, according to the file system, to its last write.
    pub fn written(&self, segment: &Range<u64>) -> io::Result<RangeInclusive<Timestamp>> {
        let stamp = |time: SystemTime| {
            Timestamp(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64)
        };
        let file = self.file(segment)?.metadata()?;
        let last = stamp(file.modified()?);
        Ok(file.created().map_or(last, stamp).min(last)..=last)
    }

    /// Opens the last segment for writing, without whatever a crash or a failed write left at its end.
    fn open_tail(&self) -> io::Result<File> {
        let (last, mut options) = (self.last(), File::options());
        let mut file =
            options.write(true).create(true).truncate(false).open(segment_path(&self.folder, last.start))?;
        // Even to the same length, this would renew the segment's age.
        if file.metadata()?.len() != last.end - last.start {
            file.set_len(last.end - last.start)?;
        }
        file.seek(SeekFrom::End(0))?;
        file.sync_all()?;
        sync_folder(&self.folder)?;
        Ok(file)
    }

    /// Makes what `open` found durable: a killed server may have written it without syncing.
    pub fn repair(&self) -> io::Result<()> {
        *lock(&self.tail) = Some(self.open_tail()?);
        Ok(())
    }

    /// Appends to the log and syncs it. After an error the log is as it was.
    pub fn append(&self, parts: [&[u8]; 2]) -> io::Result<()> {
        let mut tail = lock(&self.tail);
        let mut file = tail.take().map_or_else(|| self.open_tail(), Ok)?;
        let written = parts.iter().try_for_each(|part| file.write_all(part)).and_then(|()| file.sync_data());
        if written.is_err() {
            *tail = self.open_tail().ok();
            return written;
        }
        *tail = Some(file);
        if let Some(last) = self.segments().last_mut() {
            last.end += parts.iter().map(|part| part.len() as u64).sum::<u64>();
        }
        Ok(())
    }

    /// Fails unless the log could grow by `bytes`.
    pub fn probe(&self, bytes: u64) -> io::Result<()> {
        let mut tail = lock(&self.tail);
        let mut file = tail.take().map_or_else(|| self.open_tail(), Ok)?;
        let written = io::copy(&mut io::repeat(0).take(bytes), &mut file).and_then(|_| file.sync_data());
        *tail = Some(self.open_tail()?);
        written
    }

    /// Starts a new segment.
    pub fn roll(&self) -> io::Result<()> {
        let (mut tail, last) = (lock(&self.tail), self.last());
        // The segment that ends here must hold nothing more, or it would overlap the next.
        tail.take().map_or_else(|| self.open_tail(), Ok)?;
        File::create(segment_path(&self.folder, last.end))?;
        self.segments().push(last.end..last.end);
        *tail = Some(self.open_tail()?);
        Ok(())
    }

    pub fn drop_oldest(&self) -> io::Result<()> {
        // Commits need the list, and freeing a file takes a while. That happens when the file is closed.
        let mut segments = self.segments();
        let file = self.file(&segments[0]);
        fs::remove_file(segment_path(&self.folder, segments[0].start))?;
        segments.remove(0);
        drop((segments, file));
        sync_folder(&self.folder)
    }

    /// The start of the last segment that does not begin after a position.
    pub fn segment_start(&self, position: u64) -> u64 {
        self.segments().iter().map(|segment| segment.start).rfind(|start| *start <= position).unwrap_or(0)
    }

    /// The body of the record at these positions of a segment's file. None if it is lost.
    pub fn record(
        &self,
        mut file: &File,
        segment: &Range<u64>,
        positions: Range<u64>,
    ) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; (positions.end - positions.start) as usize];
        file.seek(SeekFrom::Start(positions.start - segment.start))?;
        file.read_exact(&mut bytes)?;
        Ok(match salvage::first(&bytes) {
            Some(Piece::Intact(body)) => Some(body.to_vec()),
            Some(Piece::Corrected(body)) => {
                self.note(Damage::Corrected(positions.start));
                Some(body)
            }
            Some(Piece::Lost(_)) | None => {
                self.note(Damage::lost(positions, bytes.get(HEADER..).and_then(guess_content)));
                None
            }
        })
    }

    /// Visits each record from a position on, with the position after it, while `visit` returns true. It reports the
    /// damage that it meets, and reads on.
    pub fn scan(&self, from: u64, mut visit: impl FnMut(u64, &[u8]) -> io::Result<bool>) -> io::Result<()> {
        let segments: Vec<_> = self.segments().iter().filter(|segment| segment.end > from).cloned().collect();
        for segment in segments {
            if !self.scan_segment(&segment, from.max(segment.start), &mut visit)? {
                break;
            }
        }
        Ok(())
    }

    /// Like [`Self::scan`] within one segment, and tells whether `visit` always gave true.
    pub fn scan_segment(
        &self,
        segment: &Range<u64>,
        mut position: u64,
        visit: &mut impl FnMut(u64, &[u8]) -> io::Result<bool>,
    ) -> io::Result<bool> {
        if position >= segment.end {
            return Ok(true);
        }
        let (mut input, mut body) = (self.input(segment, position)?, Vec::new());
        while position < segment.end {
            position += match record::read(&mut input, &mut body) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return self.salvage(segment, position, visit);
                }
                size => size?,
            };
            if !visit(position, &body)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Scans the rest of a segment, from a damaged record on.
    #[cold]
    fn salvage(
        &self,
        segment: &Range<u64>,
        mut position: u64,
        visit: &mut impl FnMut(u64, &[u8]) -> io::Result<bool>,
    ) -> io::Result<bool> {
        let mut rest = Vec::new();
        self.input(segment, position)?.read_to_end(&mut rest)?;
        for (size, piece) in salvage::pieces(&rest) {
            let start = position;
            position += size as u64;
            let goes_on = match piece {
                Piece::Intact(body) => visit(position, body)?,
                Piece::Corrected(body) => {
                    self.note(Damage::Corrected(start));
                    visit(position, &body)?
                }
                Piece::Lost(bytes) => {
                    self.note(Damage::lost(start..position, bytes.get(HEADER..).and_then(guess_content)));
                    true
                }
            };
            if !goes_on {
                return Ok(false);
            }
        }
        if position < segment.end {
            self.note(Damage::lost(position..segment.end, None));
        }
        Ok(true)
    }

    fn input(&self, segment: &Range<u64>, position: u64) -> io::Result<impl Read + use<>> {
        let (mut file, length) = (self.file(segment)?, segment.end - position);
        file.seek(SeekFrom::Start(position - segment.start))?;
        Ok(BufReader::with_capacity(length.min(READ_BUFFER) as usize, file.take(length)))
    }
}

/// The size of the last segment's complete commits, damaged or not.
fn committed_size(bytes: &[u8]) -> usize {
    let mut mark = Vec::new();
    record::write(&mut mark, COMMIT, |_| ());
    // An unfinished write does not end in a commit's mark with one wrong byte.
    let ending = &bytes[bytes.len().saturating_sub(mark.len())..];
    if ending.iter().zip(&mark).filter(|(found, expected)| found == expected).count() + 1 >= mark.len() {
        return bytes.len();
    }
    let (mut position, mut committed) = (0, 0);
    for (size, piece) in salvage::pieces(bytes) {
        position += size;
        if matches!(piece, Piece::Intact([COMMIT])) {
            committed = position;
        }
    }
    committed
}

/// Whether what follows the last commit looks like an unfinished write: records, the last cut short or zeroed.
fn is_torn(bytes: &[u8]) -> bool {
    let is_cut_short = |(_, piece)| match piece {
        Piece::Intact(_) => true,
        Piece::Corrected(_) => false,
        Piece::Lost(bytes) => salvage::declared_size(bytes).is_none(),
    };
    bytes.last() == Some(&0) || salvage::pieces(bytes).all(is_cut_short)
}
