//! A broker in memory, whose link to each process can be made to fail.
//!
//! It has no task and no clock of its own, so each connection may be used from another runtime, with paused time.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::{Bus, Follower, Message, Span, Store, check_size};

const LARGEST: usize = 1 << 20;
/// A call on the store gives up after this long, whatever its patience, so that brief faults give errors too.
const LONGEST_CALL: Duration = Duration::from_secs(1);

/// The state of the link between one process and the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    /// Each call on the store takes this long to arrive.
    Slow(Duration),
    /// Each call on the store takes effect, and its reply is lost.
    LosingReplies,
    /// Nothing passes. All that was sent arrives when the link is back, even if its sender has ended.
    Stalled,
    /// The same, but new entries still reach the process, so it goes on working.
    StalledOneWay,
    /// There is no connection. Nothing passes, and nothing is kept for later.
    Cut,
}

/// An in-memory broker. Clones share their state.
#[derive(Clone, Default)]
pub struct MemoryBroker(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Signals a new entry, a purge or a change of a link.
    changed: Arc<Notify>,
}

#[derive(Default)]
struct State {
    journal: Sequence,
    parts: Sequence,
    values: BTreeMap<String, (u64, Bytes)>,
    revision: u64,
    /// By connection.
    links: Vec<(Link, Vec<Packet>)>,
    /// By topic, each with its connection.
    subscribers: BTreeMap<String, Vec<(usize, mpsc::UnboundedSender<Message>)>>,
    inboxes: u64,
}

/// A message in transit on a link, represented by its effect on arrival.
type Packet = Box<dyn FnOnce(&mut State) + Send>;

#[derive(Default)]
struct Sequence {
    purged: u64,
    kept: VecDeque<Bytes>,
}

/// One process's end of a link.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    number: usize,
}

impl Sequence {
    fn last(&self) -> u64 {
        self.purged + self.kept.len() as u64
    }

    fn span(&self) -> Span {
        let bytes = self.kept.iter().map(|one| one.len() as u64).sum();
        Span { first: self.purged + 1, last: self.last(), bytes }
    }

    fn push(&mut self, bytes: Bytes) -> u64 {
        self.kept.push_back(bytes);
        self.last()
    }

    /// None if it is still to come.
    fn get(&self, position: u64) -> Option<io::Result<Bytes>> {
        let Some(index) = position.checked_sub(self.purged + 1) else {
            return Some(Err(io::Error::new(ErrorKind::NotFound, format!("{position} has been purged"))));
        };
        self.kept.get(index as usize).cloned().map(Ok)
    }

    fn purge(&mut self, before: u64) {
        while self.purged + 1 < before && self.kept.pop_front().is_some() {
            self.purged += 1;
        }
    }
}

impl State {
    /// Sends something over a connection's link, in either direction.
    fn send(&mut self, connection: usize, packet: impl FnOnce(&mut Self) + Send + 'static) {
        match &mut self.links[connection] {
            (Link::Cut, _) => {}
            (Link::Stalled | Link::StalledOneWay, held) => held.push(Box::new(packet)),
            _ => packet(self),
        }
    }

    /// False if nobody is subscribed.
    fn deliver(&mut self, topic: &str, payload: &Bytes, inbox: Option<&str>) -> bool {
        let Some(subscribers) = self.subscribers.get_mut(topic) else { return false };
        subscribers.retain(|(_, sender)| !sender.is_closed());
        let mut connected = subscribers.clone();
        connected.retain(|(connection, _)| self.links[*connection].0 != Link::Cut);
        let has_any = !connected.is_empty();
        for (connection, sender) in connected {
            let message = Message { payload: payload.clone(), inbox: inbox.map(Into::into) };
            self.send(connection, move |_| _ = sender.send(message));
        }
        has_any
    }
}

impl MemoryBroker {
    /// Gives a new connection, whose link is up.
    pub fn connect(&self) -> Connection {
        let links = &mut self.0.state().links;
        links.push((Link::Up, Vec::new()));
        Connection { shared: self.0.clone(), number: links.len() - 1 }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

impl Connection {
    pub fn set_link(&self, link: Link) {
        let mut state = self.shared.state();
        let (_, held) = std::mem::replace(&mut state.links[self.number], (link, Vec::new()));
        for packet in held {
            state.send(self.number, packet);
        }
        self.shared.changed.notify_waiters();
    }

    fn link(&self) -> Link {
        self.shared.state().links[self.number].0
    }

    /// Waits until the link carries something, and `find` gives something.
    async fn until<T>(&self, find: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let changed = self.shared.changed.notified();
            if !matches!(self.link(), Link::Stalled | Link::Cut)
                && let Some(found) = find(&self.shared.state())
            {
                return found;
            }
            changed.await;
        }
    }

    async fn call<T: Send + 'static>(
        &self,
        patience: Duration,
        act: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> io::Result<T> {
        let calling = async {
            match self.link() {
                Link::Cut => self.until(|_| Some(())).await,
                Link::Slow(delay) => sleep(delay).await,
                _ => {}
            }
            let ((sender, reply), number, changed) =
                (oneshot::channel(), self.number, self.shared.changed.clone());
            self.shared.state().send(number, move |state| {
                let span = (state.journal.purged, state.journal.last());
                let answer = act(state);
                if span != (state.journal.purged, state.journal.last()) {
                    changed.notify_waiters();
                }
                if state.links[number].0 != Link::LosingReplies {
                    _ = sender.send(answer);
                }
            });
            match reply.await {
                Ok(answer) => answer,
                // A caller cannot tell a lost reply from a late one.
                Err(_) => std::future::pending().await,
            }
        };
        Ok(timeout(patience.min(LONGEST_CALL), calling).await?)
    }

    fn listen(&self, topic: String) -> mpsc::UnboundedReceiver<Message> {
        let (sender, messages) = mpsc::unbounded_channel();
        self.shared.state().subscribers.entry(topic).or_default().push((self.number, sender));
        messages
    }
}

#[async_trait]
impl Store for Connection {
    fn largest(&self) -> usize {
        LARGEST
    }

    async fn append(&self, entry: Bytes, patience: Duration) -> io::Result<u64> {
        check_size(&entry, LARGEST)?;
        self.call(patience, |state| state.journal.push(entry)).await
    }

    fn follow(&self, after: u64) -> Follower {
        let next = async |(own, after): (Self, u64)| {
            let entry = own.until(|state| state.journal.get(after + 1)).await;
            let position = after + u64::from(entry.is_ok());
            Some((entry.map(|entry| (position, entry)), (own, position)))
        };
        stream::unfold((self.clone(), after), next).boxed()
    }

    async fn span(&self) -> io::Result<Span> {
        self.call(LONGEST_CALL, |state| state.journal.span()).await
    }

    async fn entry(&self, position: u64, patience: Duration) -> io::Result<Bytes> {
        timeout(patience, self.until(|state| state.journal.get(position))).await?
    }

    async fn store(&self, part: Bytes, patience: Duration) -> io::Result<Vec<u64>> {
        let chunks: Vec<_> = part.chunks(LARGEST).map(|chunk| part.slice_ref(chunk)).collect();
        self.call(patience, |state| chunks.into_iter().map(|chunk| state.parts.push(chunk)).collect()).await
    }

    async fn load(&self, chunks: &[u64], patience: Duration) -> io::Result<Bytes> {
        let chunks = chunks.to_vec();
        let load = move |state: &mut State| {
            let get =
                |chunk| state.parts.get(chunk).ok_or_else(|| io::Error::other("there is no such chunk"))?;
            chunks.into_iter().map(get).collect::<io::Result<Vec<_>>>()
        };
        Ok(self.call(patience, load).await??.concat().into())
    }

    async fn parts_span(&self) -> io::Result<Span> {
        self.call(LONGEST_CALL, |state| state.parts.span()).await
    }

    async fn get(&self, key: &str) -> io::Result<Option<(u64, Bytes)>> {
        let key = key.to_owned();
        self.call(LONGEST_CALL, move |state| state.values.get(&key).cloned()).await
    }

    async fn swap(&self, key: &str, revision: u64, value: Bytes) -> io::Result<Option<u64>> {
        check_size(&value, LARGEST)?;
        let key = key.to_owned();
        let swap = move |state: &mut State| {
            if state.values.get(&key).map_or(0, |(current, _)| *current) != revision {
                return None;
            }
            state.revision += 1;
            state.values.insert(key, (state.revision, value));
            Some(state.revision)
        };
        self.call(LONGEST_CALL, swap).await
    }

    async fn purge(&self, entries_before: u64, parts_before: u64) -> io::Result<()> {
        let purge = move |state: &mut State| {
            state.journal.purge(entries_before);
            state.parts.purge(parts_before);
        };
        self.call(LONGEST_CALL, purge).await
    }
}

#[async_trait]
impl Bus for Connection {
    fn is_connected(&self) -> bool {
        self.link() != Link::Cut
    }

    fn server(&self) -> (String, String) {
        ("memory".into(), env!("CARGO_PKG_VERSION").into())
    }

    async fn publish(&self, topic: &str, payload: Bytes) -> io::Result<()> {
        let topic = topic.to_owned();
        self.shared.state().send(self.number, move |state| _ = state.deliver(&topic, &payload, None));
        Ok(())
    }

    async fn flush(&self) -> io::Result<()> {
        self.call(LONGEST_CALL, |_| ()).await
    }

    async fn subscribe(&self, topic: &str) -> io::Result<BoxStream<'static, Message>> {
        let mut messages = self.listen(topic.to_owned());
        Ok(stream::poll_fn(move |context| messages.poll_recv(context)).boxed())
    }

    async fn request(&self, topic: &str, payload: Bytes, patience: Duration) -> io::Result<Bytes> {
        let inbox = {
            let mut state = self.shared.state();
            state.inboxes += 1;
            format!("inbox {}", state.inboxes)
        };
        let (mut replies, topic, own) = (self.listen(inbox.clone()), topic.to_owned(), inbox.clone());
        self.shared.state().send(self.number, move |state| {
            if !state.deliver(&topic, &payload, Some(&own)) {
                // That ends the replies.
                state.subscribers.remove(&own);
            }
        });
        let reply = timeout(patience, replies.recv()).await;
        self.shared.state().subscribers.remove(&inbox);
        reply?.map(|reply| reply.payload).ok_or_else(|| io::Error::new(ErrorKind::NotFound, "no responders"))
    }

    async fn reply(&self, to: Message, payload: Bytes) -> io::Result<()> {
        let Some(inbox) = to.inbox else { return Ok(()) };
        self.publish(&inbox, payload).await
    }
}
