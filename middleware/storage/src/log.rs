//! The append-only log. A position counts bytes from its first write ever, and a segment's file is
//! named after the position at which it starts.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::batch::COMMIT;
use crate::folder;
use crate::record::{self, damaged};

const READ_BUFFER: u64 = 64 << 10;

pub(crate) struct Log {
    folder: PathBuf,
    /// What is on disk, oldest first. Never empty.
    segments: Mutex<Vec<Range<u64>>>,
    /// The last segment's file, unless a write to it has failed.
    tail: Mutex<Option<File>>,
}

/// Nothing that these locks guard is ever left half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn segment_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.log"))
}

impl Log {
    /// Whatever follows the last whole commit was never acknowledged, and is left out.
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
        if let Some(pair) = segments.windows(2).find(|pair| pair[0].end != pair[1].start) {
            return Err(damaged(format!("the log has a hole at position {}", pair[0].end)));
        }
        let last = segments.pop().unwrap_or(0..0);
        let (log, mut end) =
            (Self { folder, segments: Mutex::default(), tail: Mutex::default() }, last.start);
        let scanned = log.scan_segment(&last, last.start, &mut |position, body| {
            end = if body == [COMMIT] { position } else { end };
            Ok(true)
        });
        match scanned {
            Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
            _ => segments.push(last.start..end),
        }
        *lock(&log.segments) = segments;
        Ok(log)
    }

    /// One that stays empty.
    pub fn none() -> Self {
        Self {
            folder: PathBuf::new(),
            segments: std::iter::once(0..0).collect::<Vec<_>>().into(),
            tail: Mutex::default(),
        }
    }

    pub fn segments(&self) -> MutexGuard<'_, Vec<Range<u64>>> {
        lock(&self.segments)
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

    /// How long ago it was last written to.
    pub fn age(&self, segment: &Range<u64>) -> io::Result<Duration> {
        Ok(self.file(segment)?.metadata()?.modified()?.elapsed().unwrap_or_default())
    }

    /// Opens the last segment for writing, without whatever a crash or a failed write left at its end.
    fn open_tail(&self) -> io::Result<File> {
        let (last, mut options) = (self.last(), File::options());
        let mut file =
            options.write(true).create(true).truncate(false).open(segment_path(&self.folder, last.start))?;
        file.set_len(last.end - last.start)?;
        file.seek(SeekFrom::End(0))?;
        file.sync_all()?;
        folder::sync(&self.folder)?;
        Ok(file)
    }

    /// Makes what `open` found durable: a killed server may have written it without syncing.
    pub fn repair(&self) -> io::Result<()> {
        *lock(&self.tail) = Some(self.open_tail()?);
        Ok(())
    }

    /// On disk when it returns. After an error the log is as it was.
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

    /// Fails unless the log could grow by so much.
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
        let mut segments = self.segments();
        fs::remove_file(segment_path(&self.folder, segments[0].start))?;
        segments.remove(0);
        drop(segments);
        folder::sync(&self.folder)
    }

    /// Shows each record from a position on, with the position after it, while `visit` gives true.
    pub fn scan(&self, from: u64, mut visit: impl FnMut(u64, &[u8]) -> io::Result<bool>) -> io::Result<()> {
        let segments: Vec<_> = self.segments().iter().filter(|segment| segment.end > from).cloned().collect();
        for segment in segments {
            if !self.scan_segment(&segment, from.max(segment.start), &mut visit)? {
                break;
            }
        }
        Ok(())
    }

    fn scan_segment(
        &self,
        segment: &Range<u64>,
        mut position: u64,
        visit: &mut impl FnMut(u64, &[u8]) -> io::Result<bool>,
    ) -> io::Result<bool> {
        if position >= segment.end {
            return Ok(true);
        }
        let (mut file, length, mut body) = (self.file(segment)?, segment.end - position, Vec::new());
        file.seek(SeekFrom::Start(position - segment.start))?;
        let mut input = BufReader::with_capacity(length.min(READ_BUFFER) as usize, file.take(length));
        while position < segment.end {
            position += record::read(&mut input, &mut body).map_err(|error| {
                io::Error::new(error.kind(), format!("{error} at position {position} of the log"))
            })?;
            if !visit(position, &body)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
