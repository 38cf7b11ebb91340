//! Running other servers' instances. They live in memory only, and apart from our own node.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use eventloom_model::BadInput;
use eventloom_runtime::{Answer, Guest};

use super::shipments::{Answers, Consignment, WireAnswer, WireShipment};
use crate::caller::Caller;
use crate::lock;

/// The most values in the logs of all guests together, at some 24 bytes each.
const MOST_VALUES: usize = 4_000_000;
const MOST_OWNERS: usize = 256;
const LONGEST_OWNER: usize = 64;
const LONGEST_LEASE: Duration = Duration::from_secs(900);
const SWEEP_EVERY: Duration = Duration::from_millis(500);

/// The token's name, and the one that the owner has generated.
type Owner = (Option<Arc<str>>, String);

#[derive(Default)]
pub(crate) struct Guests(Mutex<BTreeMap<Owner, Party>>);

/// One owner's guests.
struct Party {
    /// By ticket. Taken out while they are at work, so that no owner waits for another.
    guests: BTreeMap<u64, Guest>,
    taken: Room,
    leaves: Instant,
}

#[derive(Clone, Copy, Default)]
struct Room {
    guests: usize,
    values: usize,
}

impl Guests {
    /// Handles one call from an owner. At most `most` guests may run here in all.
    pub fn serve(&self, caller: &Caller, consignment: Consignment, most: usize) -> Result<Answers, BadInput> {
        let Consignment { owner, lease_ms, leaving, shipments } = consignment;
        let (owner, lease) =
            ((caller.name.clone(), owner), Duration::from_millis(lease_ms).min(LONGEST_LEASE));
        let (mut guests, mut taken) = {
            let mut parties = lock(&self.0);
            if owner.1.len() > LONGEST_OWNER
                || (parties.len() >= MOST_OWNERS && !parties.contains_key(&owner))
            {
                let cause = format!(
                    "this server hosts instances for at most {MOST_OWNERS} servers, with names of \
                        up to {LONGEST_OWNER} bytes"
                );
                return Err(BadInput::new(cause, "forward to another server"));
            }
            let all = parties.values().fold(Room::default(), |sum, party| Room {
                guests: sum.guests + party.taken.guests,
                values: sum.values + party.taken.values,
            });
            (parties.get_mut(&owner).map(|party| std::mem::take(&mut party.guests)).unwrap_or_default(), all)
        };
        leaving.iter().for_each(|ticket| _ = taken.release(guests.remove(ticket)));
        let answer = |shipment: WireShipment| {
            let (ticket, present) = (shipment.ticket, taken.release(guests.remove(&shipment.ticket)));
            let admitted = run(present, shipment, taken.guests < most).and_then(|(guest, answer)| {
                taken.claim(&guest)?;
                guests.insert(ticket, guest);
                Ok(answer)
            });
            WireAnswer::of(admitted)
        };
        let answers = shipments.into_iter().map(answer).collect();
        let taken = Room { guests: guests.len(), values: guests.values().map(Guest::size).sum() };
        let mut parties = lock(&self.0);
        if guests.is_empty() {
            parties.remove(&owner)
        } else {
            parties.insert(owner, Party { guests, taken, leaves: Instant::now() + lease })
        };
        Ok(Answers { answers })
    }

    /// Drops the guests whose owners have gone, in a loop.
    pub async fn keep_sweeping(&self) {
        loop {
            let count: usize = {
                let mut parties = lock(&self.0);
                parties.retain(|_, party| party.leaves > Instant::now());
                parties.values().map(|party| party.taken.guests).sum()
            };
            metrics::gauge!("eventloom_guests").set(count as f64);
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}

/// The error is worded for the owner, to follow "as".
fn run(
    present: Option<Guest>,
    shipment: WireShipment,
    has_room: bool,
) -> Result<(Guest, Answer), &'static str> {
    if shipment.opening.is_some() && !has_room {
        return Err("the peer has reached its limit of forwarded instances, `guests` under [limits]");
    }
    let shipment = shipment.read()?;
    let mut guest = match shipment.opening {
        Some(opening) => Guest::new(opening)?,
        None => present.ok_or("the peer no longer has this instance")?,
    };
    let answer = guest.take(shipment.readings, shipment.through)?;
    Ok((guest, answer))
}

impl Room {
    fn release(&mut self, guest: Option<Guest>) -> Option<Guest> {
        guest.inspect(|guest| {
            (self.guests, self.values) =
                (self.guests.saturating_sub(1), self.values.saturating_sub(guest.size()));
        })
    }

    fn claim(&mut self, guest: &Guest) -> Result<(), &'static str> {
        if self.values + guest.size() > MOST_VALUES {
            return Err("the peer has no room for the readings in this instance's windows");
        }
        (self.guests, self.values) = (self.guests + 1, self.values + guest.size());
        Ok(())
    }
}
