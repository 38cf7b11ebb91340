//! Running an instance's circuit on a peer.
//!
//! Only the operators move. The owner still checks and logs every reading, adapts, decides when an instant closes, and
//! emits the matches. It sends the peer a warm-up and then its readings in shipments, one at a time, and each answer
//! finalises the instants up to the shipment's last. So whatever goes wrong, the circuit can be opened here again from
//! the log, just after the last answer.

mod departure;
pub(crate) mod guest;
pub(crate) mod shipment;

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Duration, Name, Timestamp};

use self::departure::depart;
use self::shipment::Dispatch;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::remote::{Answer, MOST_VALUES, pin_logs};
use crate::output::NoticeKind;

/// How often the instances that are still here are looked at, and how long after a refusal.
const PLACE_EVERY: Duration = Duration(250);
const AFTER_REFUSAL: Duration = Duration::seconds(2);

/// Decides which instances run on which peer.
#[derive(Default)]
pub(crate) struct Forwarder {
    /// By request.
    wishes: BTreeMap<Name, Wish>,
    /// The peers that take instances now, each with the time at which it is next given any.
    hosts: BTreeMap<Name, Timestamp>,
}

struct Wish {
    /// The peer to use, or None for any.
    host: Option<Name>,
    /// The share of the request's instances to forward.
    share: f64,
    paused_until: Option<Timestamp>,
    /// The last reported reason for not forwarding.
    hindrance: Option<String>,
}

impl Forwarder {
    /// Keeps this share of the request's instances, rounded up, forwarded to `host` or spread over all peers. An
    /// instance that returns is forwarded again.
    pub fn forward(
        &mut self,
        cx: &mut Context,
        evaluator: &mut Evaluator,
        request: &Name,
        host: Option<Name>,
        share: f64,
    ) {
        if self.wishes.get(request).is_some_and(|wish| wish.host != host || wish.share > share) {
            self.stop_forwarding(cx, evaluator, request);
        }
        self.wishes.insert(request.clone(), Wish { host, share, paused_until: None, hindrance: None });
        self.hosts.values_mut().for_each(|next| *next = Timestamp::MIN);
    }

    pub fn stop_forwarding(&mut self, cx: &mut Context, evaluator: &mut Evaluator, request: &Name) {
        self.wishes.remove(request);
        Vec::from_iter(cx.instances_of(request)).into_iter().for_each(|id| evaluator.take_back(cx, id));
    }

    /// The peers that take instances now.
    pub fn hosts(&self) -> impl Iterator<Item = &Name> {
        self.hosts.keys()
    }

    /// Whether any instance runs on a peer or is meant to, in which case dispatches should be polled often.
    pub fn is_forwarding(&self) -> bool {
        !self.wishes.is_empty()
    }

    /// Records that a peer accepts instances.
    pub fn handle_host(&mut self, host: &Name) {
        self.hosts.entry(host.clone()).or_insert(Timestamp::MIN);
    }

    /// Takes back all the instances of a lost host, and returns their number.
    pub fn handle_host_lost(&mut self, cx: &mut Context, evaluator: &mut Evaluator, host: &str) -> usize {
        self.hosts.remove(host);
        let guests = evaluator.guests_of(cx, host);
        guests.iter().for_each(|id| evaluator.take_back(cx, *id));
        guests.len()
    }

    /// Returns what to send to a host. Each dispatch must be answered, or the host declared lost, before the next.
    pub fn poll_dispatch(&mut self, cx: &mut Context, evaluator: &mut Evaluator, host: &Name) -> Dispatch {
        if let Some(next) = self.hosts.get_mut(host).filter(|next| **next <= cx.now) {
            *next = cx.now + PLACE_EVERY;
            self.place(cx, evaluator, host);
        }
        let guests = evaluator.guests_of(cx, host);
        let shipments = guests.iter().filter_map(|id| evaluator.shipment(cx, *id)).collect();
        pin_logs(cx, &guests);
        let tickets = guests.iter().filter_map(|id| Some(cx.instances[*id].away.as_ref()?.ticket));
        Dispatch { shipments, tickets: tickets.collect() }
    }

    /// Applies a host's answer. An error says why the host does not run the instance, worded to follow "as". The answer
    /// is ignored if the instance has since returned.
    pub fn handle_answer(
        &mut self,
        cx: &mut Context,
        evaluator: &mut Evaluator,
        ticket: u64,
        answer: Result<Answer, String>,
    ) {
        if let Err((id, why)) = evaluator.take_answer(cx, ticket, answer) {
            self.hinder(cx, &cx.instances[id].request.clone(), &why);
        }
    }

    /// Sends a host its share of each request's instances.
    pub fn place(&mut self, cx: &mut Context, evaluator: &mut Evaluator, host: &Name) {
        self.wishes.retain(|request, _| cx.requests.contains_key(request));
        let wishes = self.wishes.iter().filter(|(_, wish)| wish.paused_until <= Some(cx.now));
        let wishes = wishes.filter(|(_, wish)| wish.host.as_ref().is_none_or(|wanted| wanted == host));
        let hosts = |wish: &Wish| if wish.host.is_some() { 1 } else { self.hosts.len() };
        let wishes: Vec<_> =
            wishes.map(|(request, wish)| (request.clone(), wish.share, hosts(wish))).collect();
        let mut quota = MOST_VALUES;
        for (request, share, hosts) in wishes {
            let all: Vec<usize> = cx.instances_of(&request).collect();
            let total = (all.len() as f64 * share).ceil() as usize;
            let away = || all.iter().filter_map(|id| cx.instances[*id].away.as_ref());
            let there = away().filter(|away| away.host == *host).count();
            let mut wanted =
                total.div_ceil(hosts).saturating_sub(there).min(total.saturating_sub(away().count()));
            let mut hindrance = None;
            for id in all {
                if wanted > 0 && cx.instances[id].away.is_none() {
                    match depart(cx, evaluator, id, host, &mut quota) {
                        Ok(has_gone) => wanted -= usize::from(has_gone),
                        Err(why) => hindrance = hindrance.or(Some(why)),
                    }
                }
            }
            hindrance.into_iter().for_each(|why| self.hinder(cx, &request, why));
        }
    }

    /// Reports, once, why an instance is not forwarded, and does not retry the request for a while.
    pub fn hinder(&mut self, cx: &mut Context, request: &Name, why: &str) {
        let Some(wish) = self.wishes.get_mut(request) else { return };
        wish.paused_until = Some(cx.now + AFTER_REFUSAL);
        if wish.hindrance.replace(why.to_owned()).as_deref() != Some(why) {
            cx.notify(
                NoticeKind::Forwarding,
                request.clone(),
                format!("an instance runs here, because {why}"),
            );
        }
    }

    pub fn check_forwarding(&self, cx: &Context, peer: Option<&Name>) -> Result<(), BadInput> {
        if self.hosts().any(|host| peer.is_none_or(|peer| peer == host)) {
            return Ok(());
        }
        if cx.assignment.is_some() {
            let cause = peer.map_or("no worker is up".into(), |peer| format!("no worker \"{peer}\" is up"));
            return Err(BadInput::new(cause, "name one of the workers at /api/v1/cluster"));
        }
        let cause = peer.map_or("no peer accepts forwarded instances now".into(), |peer| {
            format!("\"{peer}\" accepts no forwarded instances now")
        });
        Err(BadInput::new(
            cause,
            "add one with `eventloom peers add --forward`, or see its `refusal` at /api/v1/peers",
        ))
    }
}
