//! Following the journal. The leader pushes each new entry, with no promise that it arrives. Whatever is
//! missing, because it was lost or there was no room for it, is fetched by its position.

use std::collections::BTreeMap;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::task::Context;
use std::time::{Duration, Instant};

use async_nats::header::NATS_SEQUENCE;
use async_nats::{Client, Message};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, FuturesUnordered};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::retry::once;
use super::stream::Stream;
use crate::broker::Follower;

/// How many entries, and how many bytes, may wait for their turn.
const AHEAD: u64 = 4_096;
const AHEAD_BYTES: usize = 8 << 20;
const FETCHES_AT_ONCE: usize = 32;
const HANDED_OVER: usize = 32;
/// A lost push shows as a gap before the next. If a whole tick brings none, the broker is asked.
const TICK: Duration = Duration::from_millis(100);
/// A replica is asked at every quiet tick. The leader's answer costs more, so it is asked once in this many ticks.
const LEADERS_TURN: u64 = 5;
const PROBING: Duration = Duration::from_secs(5);
/// A broker cannot restart within a silence this short.
const BRIEF: Duration = Duration::from_secs(1);

/// Follows the `journal`, whose new entries are pushed on the subject `pushed`, until the follower is dropped.
pub fn start(client: Client, pushed: String, journal: Stream, after: u64) -> Follower {
    let ((sender, mut entries), mut task) = (mpsc::channel(HANDED_OVER), JoinSet::new());
    task.spawn(async move {
        let (kind, why) = follow(client, pushed, &journal, after, &sender).await;
        while sender.send(Err(io::Error::new(kind, why.clone()))).await.is_ok() {}
    });
    let next = move |context: &mut Context| {
        // The task lives as long as this closure.
        let _task = &task;
        entries.poll_recv(context)
    };
    stream::poll_fn(next).boxed()
}

/// Follows the journal until that fails, and returns the reason.
async fn follow(
    client: Client,
    pushed: String,
    journal: &Stream,
    after: u64,
    sender: &mpsc::Sender<io::Result<(u64, Bytes)>>,
) -> (ErrorKind, String) {
    // It fails only if the client has been closed, and then nothing more can be heard at all.
    let Ok(mut pushes) = client.subscribe(pushed).await else { return pending().await };
    let mut window = Window::after(after);
    let (mut fetches, mut probes) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut was_pushed, mut quiet_ticks) = (false, 0);
    // The last entry that was handed over, and when the broker was last known to have it.
    let (mut witness, mut is_short) = (None::<((u64, Bytes), Instant)>, false);
    while !window.is_cut_off() {
        if let Some((entry, seen)) = &mut witness
            && (std::mem::take(&mut is_short) || (window.is_ready() && seen.elapsed() > BRIEF))
        {
            if !still_has(journal, entry).await {
                let why = format!("the broker has lost entry {} of the journal", entry.0);
                return (ErrorKind::UnexpectedEof, why);
            }
            *seen = Instant::now();
        }
        while fetches.len() < FETCHES_AT_ONCE
            && let Some(position) = window.wanted()
        {
            fetches.push(async move { (position, journal.message(position, Duration::MAX).await) });
        }
        tokio::select! {
            room = sender.reserve(), if window.is_ready() => match room {
                Ok(room) => room.send(Ok(witness.insert((window.take(), Instant::now())).0.clone())),
                Err(_) => break,
            },
            Some(push) = pushes.next() => if let Some(position) = position_of(&push) {
                window.offer(position, push.payload);
                (was_pushed, quiet_ticks) = (true, 0);
            },
            Some((position, fetched)) = fetches.next() => match fetched {
                Ok(entry) => window.put(position, entry),
                Err(_) => window.purged = window.purged.max(position),
            },
            Some(probed) = probes.next() => if let Some(last) = probed {
                is_short = last + 1 < window.next;
                if last > window.last {
                    (window.last, quiet_ticks) = (last, 0);
                    probes.push(probe(journal, Some(last + 1)));
                }
            },
            _ = ticks.tick() => if !std::mem::take(&mut was_pushed) {
                probes.push(probe(journal, Some(window.last + 1)));
                if quiet_ticks % LEADERS_TURN == 0 {
                    probes.push(probe(journal, None));
                }
                quiet_ticks += 1;
            },
        }
    }
    (ErrorKind::NotFound, format!("the journal no longer holds entry {}", window.next))
}

/// Whether the journal still has this entry at this position. A broker that loses its latest writes, as in a power cut,
/// gives their positions to other entries.
async fn still_has(journal: &Stream, (position, entry): &(u64, Bytes)) -> bool {
    loop {
        if let Ok(Some(found)) = once(PROBING, journal.replicas_message(*position)).await {
            return found == entry;
        }
        match once(PROBING, journal.leaders_span()).await {
            Ok(span) if !(span.first..=span.last).contains(position) => return *position <= span.last,
            _ => tokio::time::sleep(TICK).await,
        }
    }
}

/// A position that the journal has reached. A replica can confirm a guess even while there is no leader.
async fn probe(journal: &Stream, guess: Option<u64>) -> Option<u64> {
    match guess {
        Some(position) => once(PROBING, journal.replicas_message(position)).await.ok()?.map(|_| position),
        None => once(PROBING, journal.leaders_span()).await.ok().map(|span| span.last),
    }
}

fn position_of(push: &Message) -> Option<u64> {
    push.headers.as_ref()?.get(NATS_SEQUENCE)?.as_str().parse().ok()
}

/// The entries that wait for their turn, and which ones to fetch.
struct Window {
    next: u64,
    held: BTreeMap<u64, Bytes>,
    bytes: usize,
    /// Every entry up to here is handed over, held or being fetched.
    covered: u64,
    /// As far as is known.
    last: u64,
    purged: u64,
}

impl Window {
    fn after(position: u64) -> Self {
        Self {
            next: position + 1,
            held: BTreeMap::new(),
            bytes: 0,
            covered: position,
            last: position,
            purged: 0,
        }
    }

    fn has_room(&self, position: u64) -> bool {
        position <= self.next || (position - self.next < AHEAD && self.bytes < AHEAD_BYTES)
    }

    /// Buffers an entry if there is room.
    fn offer(&mut self, position: u64, entry: Bytes) {
        self.last = self.last.max(position);
        if self.has_room(position) {
            self.put(position, entry);
        }
    }

    fn put(&mut self, position: u64, entry: Bytes) {
        if position >= self.next {
            self.bytes += entry.len();
            self.bytes -= self.held.insert(position, entry).map_or(0, |twin| twin.len());
        }
    }

    /// The next position to fetch. Each is returned once.
    fn wanted(&mut self) -> Option<u64> {
        while self.covered < self.last && self.has_room(self.covered + 1) {
            self.covered += 1;
            if self.covered >= self.next && !self.held.contains_key(&self.covered) {
                return Some(self.covered);
            }
        }
        None
    }

    fn is_ready(&self) -> bool {
        self.held.contains_key(&self.next)
    }

    fn is_cut_off(&self) -> bool {
        self.next <= self.purged && !self.is_ready()
    }

    fn take(&mut self) -> (u64, Bytes) {
        let (position, entry) = self.held.pop_first().expect("the window is ready");
        (self.next, self.bytes) = (position + 1, self.bytes - entry.len());
        (position, entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pushes_that_find_no_room_are_dropped_and_later_fetched() {
        for size in [1, 1 << 20] {
            let (mut window, entry) = (Window::after(0), Bytes::from(vec![0; size]));
            // The first is lost, and must be fetched although the window is full.
            (2..=10_000).for_each(|position| window.offer(position, entry.clone()));
            let (kept, mut fetched) = (window.held.len(), 0);
            for position in 1..=10_000 {
                while let Some(wanted) = window.wanted() {
                    window.put(wanted, entry.clone());
                    fetched += 1;
                }
                assert!(window.held.len() as u64 <= AHEAD && window.bytes <= AHEAD_BYTES + 2 * size);
                assert_eq!(window.take().0, position);
            }
            assert_eq!((kept + fetched, window.bytes), (10_000, 0));
        }
    }
}
