//! Writing entries with their sections, and reading back just the sections that are wanted.

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use eventloom_model::Timestamp;
use eventloom_storage::Change;
use eventloom_storage::broker::Broker;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::entry::{Deed, Entry, GatewayId, Section, Topic};
use super::fences::Fences;
use super::verdicts::Run;
use crate::wall_clock;

/// Longer than the broker takes to elect a leader, and well within the time for which it detects duplicates.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// Younger parts are not purged, so an entry that is stored within this time after its first part has not expired.
pub(super) const PARTS_MARGIN: Duration = Duration::from_secs(45);
/// An append that has taken longer is never confirmed. It is short of the margin, as two clocks measure them.
const LONGEST_APPEND: Duration = Duration::from_secs(40);
const PAUSE: Duration = Duration::from_secs(1);
/// Damage does not heal, and each new attempt reads the journal up to it.
const PAUSE_AFTER_DAMAGE: Duration = Duration::from_secs(30);
/// A section this small travels in its entry, which saves a round trip. So do a batch's, if all are together.
const LARGEST_INLINE: usize = 4 << 10;
const LEAST_DEFLATED: usize = 2 << 10;
/// Nothing larger is stored deflated, so a section that inflates to more is damaged.
pub(super) const LARGEST_INFLATED: u64 = 1 << 30;
/// Waiting this long for the broker counts as a stall.
pub(super) const STALL: Duration = Duration::from_secs(1);
/// The wall clock has been stepped if it gains this much on the monotonic one.
const LEAST_STEP: Duration = Duration::from_millis(250);
/// How many entries are prefetched.
const AHEAD: usize = 32;

#[derive(Clone)]
pub(super) struct Journal {
    pub broker: Broker,
    pub partitions: u16,
    /// The gateway id that its batches carry.
    pub gateway: Option<GatewayId>,
    is_stalled: Arc<AtomicBool>,
    /// When, by both clocks, it last stamped an entry that moves the workers' clocks.
    stamped: Arc<Mutex<(Instant, Timestamp)>>,
    /// When it last met journal data that it could not decode.
    damaged: Arc<Mutex<Option<Instant>>>,
}

/// An entry, with its changes.
pub(super) struct Fetched {
    pub position: u64,
    pub entry: Entry,
    pub documents: Vec<Change>,
    pub appends: Vec<Change>,
    pub verdicts: Vec<Run>,
    /// Why it has no changes, if their parts have been purged.
    purged: Option<io::Error>,
}

impl Fetched {
    /// Empties an expired entry. Call it before the fences admit the entry. A delayed entry may refer to parts that
    /// were purged long ago. It is emptied, whether or not this process could still fetch them, so that all readers
    /// agree.
    pub fn whole_or_void(mut self, fences: &Fences) -> io::Result<Self> {
        if fences.is_expired(&self.entry) {
            let (position, entry) =
                (self.position, Entry { deed: Deed::Expired, sections: Vec::new(), ..self.entry });
            tracing::warn!(
                "entry {position} of the journal was stored too late, and is ignored; it was never acknowledged"
            );
            let (documents, appends, verdicts) = Default::default();
            return Ok(Self { position, entry, documents, appends, verdicts, purged: None });
        }
        match self.purged.take() {
            Some(error) if !fences.is_superseded(&self.entry.deed) => Err(error),
            _ => Ok(self),
        }
    }
}

impl Section {
    pub fn new(topic: Topic, bytes: Vec<u8>) -> Self {
        Self {
            topic,
            rows: None,
            oldest: None,
            deflated: false,
            size: bytes.len(),
            chunks: Vec::new(),
            inline: bytes.into(),
        }
    }

    /// Encodes changes as a compressed section. Checkpoints and matches are JSON, and very repetitive.
    pub fn of_changes(topic: Topic, changes: &[Change]) -> Self {
        let mut bytes = Vec::new();
        changes.iter().for_each(|change| change.write(&mut bytes));
        Self::compressed(topic, bytes)
    }

    /// Deflates the bytes, if there are enough to make that worthwhile.
    pub fn compressed(topic: Topic, bytes: Vec<u8>) -> Self {
        if bytes.len() < LEAST_DEFLATED || bytes.len() as u64 > LARGEST_INFLATED {
            return Self::new(topic, bytes);
        }
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        let deflated = encoder.write_all(&bytes).and_then(|()| encoder.finish());
        Self { deflated: true, ..Self::new(topic, deflated.expect("memory takes every write")) }
    }
}

impl Journal {
    pub fn new(broker: Broker, partitions: u16) -> Self {
        Self {
            broker,
            partitions,
            gateway: None,
            is_stalled: Arc::default(),
            stamped: Arc::new((Instant::now(), wall_clock()).into()),
            damaged: Arc::default(),
        }
    }

    /// Adds context to an error from reading `what`.
    pub fn explain(&self, what: &str, error: io::Error) -> io::Error {
        if error.kind() == io::ErrorKind::NotFound {
            return io::Error::new(error.kind(), format!("{what}: {error}"));
        }
        *self.damaged.lock().expect("no holder panics") = Some(Instant::now());
        let text = format!(
            "{what} is damaged, or is from a newer version ({error}); run the same version everywhere, \
             or move to a cluster of another name"
        );
        io::Error::new(io::ErrorKind::InvalidData, text)
    }

    /// How long to wait before restarting after an error.
    pub fn pause_after(&self, error: &io::Error) -> Duration {
        let damaged = *self.damaged.lock().expect("no holder panics");
        let is_damaged = error.kind() == io::ErrorKind::InvalidData
            || damaged.is_some_and(|time| time.elapsed() < PATIENCE);
        if is_damaged { PAUSE_AFTER_DAMAGE } else { PAUSE }
    }

    /// Marks the next entry as stalled: readings have been kept waiting.
    pub fn note_stall(&self) {
        self.is_stalled.store(true, Relaxed);
    }

    /// Appends an entry, and returns its position. After an error it may or may not have been stored, but never in
    /// part.
    pub async fn append(&self, deed: Deed, sections: Vec<Section>) -> io::Result<u64> {
        let (began, began_at, is_batch) = (Instant::now(), wall_clock(), matches!(deed, Deed::Readings));
        let sections = self.stow(sections, is_batch).await;
        if began.elapsed() > STALL || sections.is_err() {
            self.note_stall();
        }
        let (sections, time) = (sections?, wall_clock().0);
        if began.elapsed() > PATIENCE {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the journal entry's chunks took too long to store",
            ));
        }
        let stalled = is_batch && self.is_stalled.swap(false, Relaxed);
        let mut entry = Entry { time, stalled, gateway: self.gateway.filter(|_| is_batch), deed, sections };
        entry.stalled |= entry.is_input() && self.has_clock_jumped(Timestamp(time));
        let sent = Instant::now();
        let position = self.broker.append(entry.encode(), PATIENCE).await;
        if sent.elapsed() > STALL || position.is_err() {
            self.note_stall();
        }
        // The monotonic clock stands still while a machine is suspended.
        let took = began.elapsed().max(Duration::from_millis((wall_clock() - began_at).0.max(0) as u64));
        if entry.lowest_chunk().is_some() && took > LONGEST_APPEND {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the journal entry's chunks may have expired before the entry was stored",
            ));
        }
        position
    }

    /// Whether the wall clock has been stepped forward since the last call. A worker that reads the journal later
    /// could not tell that from a silence.
    fn has_clock_jumped(&self, time: Timestamp) -> bool {
        let (instant, before) = std::mem::replace(&mut *crate::lock(&self.stamped), (Instant::now(), time));
        (time - before).0 > (instant.elapsed() + LEAST_STEP).as_millis() as i64
    }

    /// Stores the large sections as parts, and leaves out the empty ones.
    async fn stow(&self, mut sections: Vec<Section>, is_batch: bool) -> io::Result<Vec<Section>> {
        sections.retain(|section| section.size > 0);
        let total: usize = sections.iter().map(|section| section.size).sum();
        let stow = async |mut section: Section| {
            if (if is_batch { total } else { section.size }) > LARGEST_INLINE {
                section.chunks = self.broker.store(std::mem::take(&mut section.inline), PATIENCE).await?;
            }
            Ok(section)
        };
        try_join_all(sections.into_iter().map(stow)).await
    }

    /// Loads a section, retrying through an outage. An error means that retention has dropped the section, or that it
    /// is damaged.
    pub async fn load(&self, section: &Section) -> io::Result<Bytes> {
        let bytes = loop {
            if section.chunks.is_empty() {
                break section.inline.clone();
            }
            match self.broker.load(&section.chunks, PATIENCE).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    tracing::warn!("a chunk cannot be fetched from the broker, retrying: {error}");
                    tokio::time::sleep(STALL).await;
                }
                outcome => break outcome?,
            }
        };
        if section.deflated { inflate(&bytes, LARGEST_INFLATED) } else { Ok(bytes) }
    }

    /// The sections of an entry that are `wanted`, in their order.
    pub async fn load_all(
        &self,
        entry: &Entry,
        wanted: impl Fn(Topic) -> bool,
    ) -> io::Result<Vec<(Topic, Bytes)>> {
        let sections = entry.sections.iter().filter(|section| wanted(section.topic));
        let load = |section| async move { self.load(section).await.map(|bytes| (section.topic, bytes)) };
        try_join_all(sections.map(load).collect::<Vec<_>>()).await
    }

    /// Streams every entry after a position, for as long as the receiver is kept. It ends with its first error.
    pub fn follow(&self, after: u64, with_streams: bool) -> mpsc::Receiver<io::Result<Fetched>> {
        let (entries, journal) = (self.broker.follow(after), self.clone());
        fetch_ahead(entries.map(move |next| journal.clone().fetch(next, with_streams)))
    }

    async fn fetch(self, next: io::Result<(u64, Bytes)>, with_streams: bool) -> io::Result<Fetched> {
        if let Some(error) = next.as_ref().err().filter(|error| error.kind() == io::ErrorKind::UnexpectedEof)
        {
            // Its leases and in-memory state may rest on entries that the broker has lost.
            eprintln!(
                "error: {error}, which it had acknowledged\n  help: restart this process to continue from \
                 the entries that remain"
            );
            std::process::exit(1);
        }
        let (position, bytes) = next?;
        let at = |error| self.explain(&format!("entry {position} of the journal"), error);
        let entry = Entry::decode(&bytes).map_err(at)?;
        let (mut documents, mut appends, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
        let wanted = move |topic| {
            topic == Topic::Documents || (with_streams && matches!(topic, Topic::Streams | Topic::Verdicts))
        };
        let (sections, purged) = match self.load_all(&entry, wanted).await.map_err(at) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => (Vec::new(), Some(error)),
            loaded => (loaded?, None),
        };
        for (topic, bytes) in sections {
            match topic {
                Topic::Verdicts => verdicts.extend(Run::decode_all(&bytes).map_err(at)?),
                Topic::Documents => documents.extend(Change::read_all(&bytes).map_err(at)?),
                _ => appends.extend(Change::read_all(&bytes).map_err(at)?),
            }
        }
        Ok(Fetched { position, entry, documents, appends, verdicts, purged })
    }
}

fn inflate(bytes: &[u8], most: u64) -> io::Result<Bytes> {
    let mut inflated = Vec::new();
    if DeflateDecoder::new(bytes).take(most + 1).read_to_end(&mut inflated)? as u64 > most {
        let why = format!("a section of a journal entry decompresses to more than {most} bytes");
        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
    }
    Ok(inflated.into())
}

/// Runs several fetches at a time, and gives their results in order, up to the first error.
pub(super) fn fetch_ahead<T: Send + 'static>(
    fetches: impl Stream<Item = impl Future<Output = io::Result<T>> + Send + 'static> + Send + 'static,
) -> mpsc::Receiver<io::Result<T>> {
    let (sender, receiver) = mpsc::channel(AHEAD);
    tokio::spawn(async move {
        let mut results = Box::pin(fetches.buffered(AHEAD));
        loop {
            let next = tokio::select! {
                biased;
                next = results.next() => next,
                () = sender.closed() => None,
            };
            let Some(result) = next else { return };
            let is_last = result.is_err();
            if sender.send(result).await.is_err() || is_last {
                return;
            }
        }
    });
    receiver
}

#[cfg(test)]
mod tests {
    use super::{Change, Section, Topic, inflate, io};

    #[test]
    fn a_section_inflates_up_to_the_limit_and_no_further() {
        let changes = [Change::Clear { stream: "s".repeat(100_000) }];
        let deflated = Section::of_changes(Topic::Documents, &changes).inline;
        let whole = inflate(&deflated, 200_000).unwrap();
        assert_eq!(Change::read_all(&whole).unwrap(), changes);
        assert_eq!(inflate(&deflated, whole.len() as u64).unwrap(), whole);
        assert_eq!(
            inflate(&deflated, whole.len() as u64 - 1).unwrap_err().kind(),
            io::ErrorKind::InvalidData
        );
    }
}
