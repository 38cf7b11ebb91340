//! Which instances run apart from the shared operators, since their request sheds or lags.

use std::collections::BTreeMap;

use eventloom_engine::Lane;
use eventloom_model::{Name, ServiceId};

use super::guard::needs_whole_past;
use super::measure::{Measure, Target};
use super::policy::Wish;
use crate::node::Node;

/// Marks a lane that is never closed. It only keeps later requests from sharing the gaps of a stream that is shed for all.
const THINNED: u32 = 1 << 31;

fn can_close(lane: Lane) -> bool {
    lane != Lane::SHARED && lane.0 & THINNED == 0
}

impl Node {
    /// A request lags on the streams that cannot be deferred for its sake.
    pub(super) fn review_lags(&mut self, wishes: &BTreeMap<Name, Wish>) {
        let mut former = std::mem::take(&mut self.overload.lags);
        self.overload.streams.iter_mut().for_each(|stream| stream.lagging.clear());
        for (name, wish) in wishes.iter().filter(|(name, _)| self.request(name).is_some()).collect::<Vec<_>>()
        {
            let mut lag = former.remove(&wish.lane).unwrap_or_default();
            let mut streams: BTreeMap<ServiceId, bool> = lag.behind.keys().map(|id| (*id, false)).collect();
            (lag.priority, lag.patience, lag.rate) = (wish.priority, wish.patience, None);
            if let Some(escalation) = &wish.escalation {
                for id in self.streams_of(&Target::Request(name.clone())) {
                    let policy = &self.overload.streams[id.index()].policy;
                    let lags = match escalation.measure {
                        _ if escalation.is_automatic => policy.priority > wish.priority,
                        Measure::Defer { rate, .. } => {
                            lag.rate = rate;
                            policy.order.is_none()
                        }
                        _ => false,
                    };
                    streams.extend(lags.then_some((id, true)));
                }
            }
            for (id, may_begin) in &streams {
                self.overload.streams[id.index()].lagging.push((wish.lane, *may_begin));
            }
            self.overload.lags.extend((!streams.is_empty()).then_some((wish.lane, lag)));
        }
    }

    pub(super) fn assign_lanes(&mut self, wishes: &BTreeMap<Name, Wish>) {
        let all =
            self.requests.iter().flat_map(|(name, one)| one.instances.values().map(move |id| (name, *id)));
        for (wish, id) in all.map(|(name, id)| (&wishes[name], id)).collect::<Vec<_>>() {
            let instance = &self.instances[id];
            let streams =
                || instance.last_epoch().sources.iter().map(|id| &self.overload.streams[id.index()]);
            let lane = match streams()
                .any(|one| one.valves.first().is_some_and(|valve| valve.lane == Lane::SHARED))
            {
                _ if wish.shedder.is_some() || self.overload.lags.contains_key(&wish.lane) => wish.lane,
                true if needs_whole_past(instance) => Lane(THINNED | wish.lane.0),
                true => Lane(THINNED),
                false => Lane::SHARED,
            };
            if lane != instance.lane {
                let has_company = streams().any(|one| one.policy.requests > 1);
                self.change_lane(id, lane, has_company);
            }
        }
    }

    /// To open a circuit again is to evaluate its windows again, so the operators are kept where they can be.
    fn change_lane(&mut self, id: usize, lane: Lane, has_company: bool) {
        let instance = &mut self.instances[id];
        let former = std::mem::replace(&mut instance.lane, lane);
        let Some(outlet) = &instance.outlet else { return };
        let keeps_operators = match (can_close(former), can_close(lane)) {
            (_, true) => !self.overload.is_lagging(lane) && self.engine.move_to_lane(outlet, lane),
            (true, false) => !has_company,
            (false, false) => {
                self.engine.stop_sharing(outlet);
                true
            }
        };
        if !keeps_operators {
            instance.rewind_to(instance.watermark.next());
            self.make_ready(id);
        }
    }
}
