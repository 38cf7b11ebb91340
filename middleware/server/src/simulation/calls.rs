//! Calls on a simulated server. They enter where the HTTP API's handlers do.
//!
//! Such a handler blocks until its writes are stored. On the simulator's one thread nothing else could store them
//! meanwhile, so each kind of process says what is to happen in place of that wait.

use std::cell::RefCell;

use eventloom_connectors::{Format, Mapping, Message};
use tokio::sync::{mpsc, oneshot};

use crate::caller::Caller;
use crate::documents::Kind;
use crate::parts::Parts;
use crate::worker::Receipt;
use crate::{Denied, Tally, Unstored, wall_clock};

#[derive(Clone, Debug)]
pub(crate) enum Call {
    Readings(String),
    Update(String),
    Register(String),
    Submit(String),
    Delete(&'static str),
}

/// The reply to a caller about its rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taken {
    pub accepted: u64,
    pub duplicates: u64,
}

/// It is closed if the call has failed.
pub(super) type Reply = oneshot::Receiver<Taken>;
pub(crate) type Incoming = (Call, oneshot::Sender<Taken>);
/// A process's listener. It is closed to tell the process to stop.
pub(crate) type Calls = mpsc::UnboundedReceiver<Incoming>;

type Wait = Box<dyn FnMut(&Receipt) -> Result<(), Unstored>>;

thread_local! {
    static WAIT: RefCell<Option<Wait>> = const { RefCell::new(None) };
}

/// The outcome of waiting for a receipt, if this thread is handling a simulated call.
pub(crate) fn wait_for(receipt: &Receipt) -> Option<Result<(), Unstored>> {
    WAIT.with_borrow_mut(|wait| Some(wait.as_mut()?(receipt)))
}

/// Returns the next call that is still to be handled. A change whose caller has hung up is not, or it could undo a
/// later one.
pub(crate) async fn accept(calls: &mut Calls) -> Option<Incoming> {
    loop {
        let (call, reply) = calls.recv().await?;
        if !(call.is_change() && reply.is_closed()) {
            return Some((call, reply));
        }
    }
}

impl Call {
    /// Whether only a cluster's leader handles it.
    pub fn is_change(&self) -> bool {
        !matches!(self, Self::Readings(_) | Self::Update(_))
    }

    /// None if the caller is to try again.
    pub fn handle(
        &self,
        parts: &Parts,
        wait: impl FnMut(&Receipt) -> Result<(), Unstored> + 'static,
    ) -> Option<Taken> {
        WAIT.set(Some(Box::new(wait)));
        let outcome = self.dispatch(parts);
        WAIT.set(None);
        match outcome {
            Ok(tally) => Some(Taken { accepted: tally.accepted, duplicates: tally.duplicate }),
            Err(Denied::Unstored(_) | Denied::Busy(_) | Denied::NoPlan(_)) => None,
            Err(denied) => panic!("{self:?} is denied: {denied:?}"),
        }
    }

    fn dispatch(&self, Parts { ingest, control, .. }: &Parts) -> Result<Tally, Denied> {
        match self {
            Self::Readings(rows) => {
                let message =
                    Message { body: rows.as_bytes(), arrival: Some(wall_clock()), ..Message::default() };
                return ingest
                    .post_message(
                        &crate::ingest::Origin::new("http", Caller::local()),
                        message,
                        &Mapping::default(),
                    )?
                    .wait();
            }
            Self::Update(row) => {
                return ingest.post_updates(&Caller::local(), row.as_bytes(), Some(Format::Json), None);
            }
            Self::Register(text) => _ = control.register(text.as_bytes(), Kind::Plain(Some(Format::Json)))?,
            Self::Submit(text) => _ = control.submit(&eventloom_language::parse_requests(text)?, true)?,
            Self::Delete(name) => _ = control.delete(name)?,
        }
        Ok(Tally::default())
    }
}
