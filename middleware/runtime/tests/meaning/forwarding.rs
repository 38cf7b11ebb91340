//! An instance that goes to a peer and comes back gives the matches of one that stays.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use eventloom_language::parse_pattern;
use eventloom_model::{Duration, Name, Pattern, Reading, Request, Timestamp, Value};
use eventloom_runtime::{
    Dispatch, Guest, Match, Node, NoticeKind, Opening, Output, Pace, Settings, Shipment,
};

use crate::current_values;
use crate::definition::Row;
use crate::generated::{Dice, TIMES, cases};
use crate::rig::{case, described, facts, fold, request, sensors};

/// A node with one request, and a peer at its disposal.
struct Owner {
    node: Node,
    host: Name,
    guests: BTreeMap<u64, Guest>,
    under_way: Option<Dispatch>,
    sent: u64,
    /// How many matches the peer has found.
    hosted: usize,
}

impl Owner {
    fn new(settings: Settings, request: Request) -> Self {
        let now = Timestamp(TIMES.start() - 1);
        let mut node = Node::new(settings, now);
        let regular =
            current_values::services().services.into_iter().filter(|service| service.period.is_some());
        node.handle_descriptions(now, &described(sensors().into_iter().chain(regular).collect()));
        assert!(node.submit(now, request).is_ok());
        Self { node, host: "peer".into(), guests: BTreeMap::new(), under_way: None, sent: 0, hosted: 0 }
    }

    fn send(&mut self, now: i64, row: &Row) {
        self.sent += 1;
        let reading = Reading::at(Timestamp(row.time), [Value::number(row.value)]);
        let id = self.node.catalog().find(row.feature).unwrap();
        self.node.handle_reading(Timestamp(now), id, Reading { id: NonZeroU64::new(self.sent), ..reading });
    }

    fn forward(&mut self) {
        self.node.handle_host(&self.host);
        self.node.forward(&"r".into(), None, 1.0);
    }

    /// Sends the next dispatch, or has the one that is under way answered.
    fn step(&mut self, now: i64) {
        let Some(Dispatch { shipments, tickets }) = self.under_way.take() else {
            self.under_way = Some(self.node.poll_dispatch(Timestamp(now), &self.host));
            return;
        };
        self.guests.retain(|ticket, _| tickets.contains(ticket));
        for Shipment { ticket, opening, readings, through } in shipments {
            if let Some(opening) = opening {
                let pattern = parse_pattern(&opening.pattern.to_string()).unwrap();
                self.guests.extend(Guest::new(Opening { pattern, ..opening }).map(|guest| (ticket, guest)));
            }
            let answer =
                self.guests.get_mut(&ticket).map_or(Err("it is gone"), |guest| guest.take(readings, through));
            self.hosted += answer.as_ref().map_or(0, |answer| answer.detections.len());
            self.node.handle_answer(Timestamp(now), ticket, answer.map_err(str::to_owned));
        }
        self.node.handle_time(Timestamp(now));
    }

    fn lose_host(&mut self, now: i64) {
        self.under_way = None;
        self.node.handle_host_lost(Timestamp(now), "peer");
    }

    /// Its matches by their ends, and the kinds of its notices.
    fn finish(mut self, now: i64) -> (Vec<Match>, Vec<NoticeKind>) {
        self.node.handle_time(Timestamp(now));
        (0..4).for_each(|_| self.step(now));
        let (mut matches, mut notices) = (Vec::new(), Vec::new());
        while let Some(output) = self.node.poll_output() {
            match output {
                Output::Match(found) => fold(&mut matches, Match { recovered: false, ..found }),
                Output::Notice(notice) => notices.push(notice.kind),
                _ => {}
            }
        }
        matches.sort_by_key(|found| found.end);
        (matches, notices)
    }
}

/// `meddle` has its say at every millisecond and after every reading. True if the peer found a match.
fn same_as_at_home(mut dice: Dice, lag: i64, wait: i64, meddle: impl Fn(&mut Owner, &mut Dice, i64)) -> bool {
    let depth = dice.number(-2..=3);
    let (pattern, trace): (Pattern, _) = if depth < 0 {
        (current_values::pattern(&mut dice, true), current_values::trace(&mut dice, false))
    } else {
        (dice.pattern(depth), dice.trace())
    };
    let lags = [0; 3].map(|_| dice.number(0..=lag));
    let arrival = |row: &Row| row.time + lags[usize::from(row.feature.as_bytes()[0] - b'a') % 3];
    let request = Request { wait: Some(Duration(wait)), ..Request::new("r", pattern.clone()) };
    let [mut home, mut owner] = [(); 2].map(|()| Owner::new(Settings::new(Pace::Live), request.clone()));
    for now in *TIMES.start()..=TIMES.end() + 20 {
        for row in [None].into_iter().chain(trace.iter().filter(|row| arrival(row) == now).map(Some)) {
            for one in [&mut home, &mut owner] {
                row.into_iter().for_each(|row| one.send(now, row));
                one.node.handle_time(Timestamp(now));
            }
            meddle(&mut owner, &mut dice, now);
        }
    }
    let hosted = owner.hosted;
    // A value that lasts has windows for ever, and a peer answers for them a little later.
    let early = |one: Owner| {
        facts(&Vec::from_iter(one.finish(2_000).0.into_iter().filter(|found| found.end.0 < 1_000)))
    };
    assert_eq!(early(owner), early(home), "{}\nlags {lags:?}", case(dice.seed, &pattern, &trace));
    hosted > 0
}

fn assert_often(hosted: impl Iterator<Item = bool>) {
    let hosted: Vec<bool> = hosted.collect();
    assert!(hosted.iter().filter(|one| **one).count() * 3 > hosted.len(), "the peer has too little to do");
}

#[test]
fn whatever_becomes_of_the_peer_the_matches_and_their_evidence_are_the_same() {
    let meddle = |owner: &mut Owner, dice: &mut Dice, now| {
        match dice.number(0..=30) {
            0 => owner.lose_host(now),
            1 => owner.guests.clear(),
            2 => owner.node.stop_forwarding(&"r".into()),
            3..=12 => owner.forward(),
            _ => {}
        }
        (0..dice.number(0..=2)).for_each(|_| owner.step(now));
    };
    assert_often(cases(500).map(|dice| same_as_at_home(dice, 3, 4, meddle)));
}

#[test]
fn the_peer_makes_late_readings_good_as_the_owner_would() {
    let meddle = |owner: &mut Owner, _: &mut Dice, now| {
        owner.forward();
        (0..2).for_each(|_| owner.step(now));
    };
    assert_often(cases(500).map(|dice| same_as_at_home(dice, 12, 1, meddle)));
}

#[test]
fn a_peer_may_hang_for_longer_than_the_log_would_otherwise_keep_and_blocks_stay_in_step() {
    let settings = Settings { lateness: Duration(50), log_budget: 0, ..Settings::new(Pace::Live) };
    let request = request("detect r: any(sum(v@a per 7) > 20 as block, avg(v@a over 300) > 3 as mean)");
    let [mut home, mut owner] = [(); 2].map(|()| Owner::new(settings, request.clone()));
    for now in 0..6_000 {
        let row = Row { feature: "a", time: now, value: (now * now % 11) as f64 };
        [&mut home, &mut owner].into_iter().for_each(|one| one.send(now, &row));
        match now {
            1_003 => owner.forward(),
            1_004..3_000 => owner.step(now),
            5_000 => {
                assert_eq!(owner.node.accounts().operators(), 0);
                assert!(owner.node.checkpointer().offers("r")[0].progress.through < Timestamp(3_000));
                owner.lose_host(now);
            }
            _ => {}
        }
    }
    assert!(owner.hosted > 100 && owner.node.status().logged() < 400);
    assert_eq!(owner.finish(6_010), home.finish(6_010));
}
