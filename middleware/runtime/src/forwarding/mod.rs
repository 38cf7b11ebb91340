//! Running an instance's circuit on a peer.
//!
//! Only the operators move. The owner still checks and logs every reading, adapts, decides when an
//! instant closes, and gives out the matches. It sends the peer a warm-up and then its readings in
//! shipments, one at a time, and each answer settles the instants up to that shipment's. So whatever goes
//! wrong, the circuit can be opened here again from the log, just after the last answer.

mod away;
mod departure;
mod guest;
mod shipment;

use std::collections::BTreeMap;

use eventloom_model::{Duration, Name, Timestamp};

pub(crate) use away::Away;
pub use guest::Guest;
pub use shipment::{Answer, Dispatch, Opening, Past, Shipment};

use crate::node::Node;
use crate::output::NoticeKind;

/// How often the instances that are still here are looked at, and how long after a refusal.
const PLACE_EVERY: Duration = Duration(250);
const AFTER_REFUSAL: Duration = Duration::seconds(2);
/// Of the warm-ups of one dispatch, and of the readings that wait for all hosts together.
const MOST_VALUES: usize = 500_000;

#[derive(Default)]
pub(crate) struct Forwarding {
    /// By request.
    wishes: BTreeMap<Name, Wish>,
    /// The peers that take instances now, each with the time at which it is next given any.
    hosts: BTreeMap<Name, Timestamp>,
    /// The instances that are away, by ticket.
    away: BTreeMap<u64, usize>,
    tickets: u64,
    unsent: usize,
}

struct Wish {
    /// None for any.
    host: Option<Name>,
    /// Of the request's instances.
    share: f64,
    paused_until: Option<Timestamp>,
    /// The last that was reported.
    hindrance: Option<String>,
}

impl Forwarding {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        !self.away.is_empty()
    }
}

impl Node {
    /// A standing wish: this share of the request's instances, rounded up, goes to that host or is spread
    /// over all, and goes again after any return.
    pub fn forward(&mut self, request: &Name, host: Option<Name>, share: f64) {
        if self.forwarding.wishes.get(request).is_some_and(|wish| wish.host != host || wish.share > share) {
            self.stop_forwarding(request);
        }
        self.forwarding
            .wishes
            .insert(request.clone(), Wish { host, share, paused_until: None, hindrance: None });
        self.forwarding.hosts.values_mut().for_each(|next| *next = Timestamp::MIN);
    }

    pub fn stop_forwarding(&mut self, request: &Name) {
        self.forwarding.wishes.remove(request);
        Vec::from_iter(self.instances_of(request)).into_iter().for_each(|id| self.take_back(id));
    }

    /// The peers that take instances now.
    pub fn hosts(&self) -> impl Iterator<Item = &Name> {
        self.forwarding.hosts.keys()
    }

    /// Whether any instance runs on a peer or is meant to, so that dispatches should not be long in coming.
    pub fn is_forwarding(&self) -> bool {
        !self.forwarding.wishes.is_empty()
    }

    /// A peer has shown that it takes instances.
    pub fn handle_host(&mut self, host: &Name) {
        self.forwarding.hosts.entry(host.clone()).or_insert(Timestamp::MIN);
    }

    /// Takes back all that it had, and says how many that were.
    pub fn handle_host_lost(&mut self, now: Timestamp, host: &str) -> usize {
        self.move_to(now);
        self.forwarding.hosts.remove(host);
        let guests = self.guests_of(host);
        guests.iter().for_each(|id| self.take_back(*id));
        guests.len()
    }

    /// Each dispatch must be answered, or its host be given up, before the next.
    pub fn poll_dispatch(&mut self, now: Timestamp, host: &Name) -> Dispatch {
        self.move_to(now);
        self.settle(false);
        if let Some(next) = self.forwarding.hosts.get_mut(host).filter(|next| **next <= self.now) {
            *next = self.now + PLACE_EVERY;
            self.place(host);
        }
        let guests = self.guests_of(host);
        let shipments = guests.iter().filter_map(|id| self.shipment(*id)).collect();
        self.pin_logs(&guests);
        let tickets = guests.iter().filter_map(|id| Some(self.instances[*id].away.as_ref()?.ticket));
        Dispatch { shipments, tickets: tickets.collect() }
    }

    /// Sends a host its share of each request's instances.
    fn place(&mut self, host: &Name) {
        self.forwarding.wishes.retain(|request, _| self.requests.contains_key(request));
        let wishes = self.forwarding.wishes.iter().filter(|(_, wish)| wish.paused_until <= Some(self.now));
        let wishes = wishes.filter(|(_, wish)| wish.host.as_ref().is_none_or(|wanted| wanted == host));
        let hosts = |wish: &Wish| if wish.host.is_some() { 1 } else { self.forwarding.hosts.len() };
        let wishes: Vec<_> =
            wishes.map(|(request, wish)| (request.clone(), wish.share, hosts(wish))).collect();
        let mut quota = MOST_VALUES;
        for (request, share, hosts) in wishes {
            let all: Vec<usize> = self.instances_of(&request).collect();
            let total = (all.len() as f64 * share).ceil() as usize;
            let away = || all.iter().filter_map(|id| self.instances[*id].away.as_ref());
            let there = away().filter(|away| away.host == *host).count();
            let mut wanted =
                total.div_ceil(hosts).saturating_sub(there).min(total.saturating_sub(away().count()));
            let mut hindrance = None;
            for id in all {
                if wanted > 0 && self.instances[id].away.is_none() {
                    match self.depart(id, host, &mut quota) {
                        Ok(has_gone) => wanted -= usize::from(has_gone),
                        Err(why) => hindrance = hindrance.or(Some(why)),
                    }
                }
            }
            hindrance.into_iter().for_each(|why| self.hinder(&request, why));
        }
    }

    /// Says why an instance runs here, unless that has been said, and leaves the request alone for a while.
    fn hinder(&mut self, request: &Name, why: &str) {
        let Some(wish) = self.forwarding.wishes.get_mut(request) else { return };
        wish.paused_until = Some(self.now + AFTER_REFUSAL);
        if wish.hindrance.replace(why.to_owned()).as_deref() != Some(why) {
            self.notify(NoticeKind::Forwarding, request.clone(), format!("an instance runs here, as {why}"));
        }
    }

    fn guests_of(&self, host: &str) -> Vec<usize> {
        let is_there = |id: &usize| self.instances[*id].away.as_ref().is_some_and(|away| &*away.host == host);
        self.forwarding.away.values().copied().filter(is_there).collect()
    }
}
