//! Orders: commands that a gateway receives and only the workers can act on. The outcome comes back in their
//! checkpoints.

use eventloom_model::{Duration, Name, QualityUpdate, Timestamp};
use eventloom_planner::Mode;
use serde::{Deserialize, Serialize};

use crate::durability::stored::{StoredMode, StoredUpdate};
use crate::worker::Core;

/// Every name here is part of format 1.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    Update {
        service: Name,
        update: StoredUpdate,
    },
    Mode {
        service: Name,
        mode: StoredMode,
        former: StoredMode,
    },
    /// The service was removed, or now delivers something else. Any service of its name starts with no history, in this
    /// mode.
    Anew {
        service: Name,
        mode: StoredMode,
    },
    Acknowledge {
        alarm: String,
        by: Name,
    },
    /// The link by which their readings come has been lost, or is back.
    Link {
        services: Vec<Name>,
        up: bool,
    },
    /// Their senders are to try again after the pause. Each is with the time of its oldest reading, if that is known.
    Refused {
        services: Vec<(Name, Option<i64>)>,
        pause: i64,
    },
    /// An operator has stopped this escalation of the controllers'.
    Overrule {
        request: Name,
        escalation: u64,
    },
}

impl Order {
    /// Applies the order to the services that are read here, and the partitions that are `wanted`.
    pub fn apply(self, core: &mut Core, now: Timestamp, wanted: impl Fn(u16) -> bool) {
        let node = core.node_mut();
        let find = |name: &Name| {
            node.catalog().find(name).filter(|id| node.reads(*id) && wanted(node.partition(*id)))
        };
        match self {
            Order::Update { service, update } => {
                if let Some(id) = find(&service) {
                    node.handle_update(now, id, update.update());
                    core.touch(id);
                }
            }
            Order::Mode { service, mode, .. } | Order::Anew { service, mode } => {
                if let Some(id) = find(&service) {
                    node.handle_mode(now, id, mode.mode());
                    core.touch(id);
                }
            }
            Order::Acknowledge { alarm, by } => {
                u128::from_str_radix(&alarm, 16).ok().map(|alarm| node.acknowledge(now, alarm, by));
            }
            Order::Refused { services, pause } => {
                let known = |(name, oldest): &(Name, Option<i64>)| Some((find(name)?, oldest.map(Timestamp)));
                let services: Vec<_> = services.iter().filter_map(known).collect();
                node.handle_refusal(now, &services, Duration(pause));
            }
            Order::Overrule { request, escalation } => {
                node.overload().follow_overruling(&request, escalation)
            }
            Order::Link { services, up } => {
                let services: Vec<_> = services.iter().filter_map(find).collect();
                if up {
                    node.handle_link_restored(now, &services)
                } else {
                    node.handle_link_lost(now, &services)
                }
            }
        }
    }

    pub fn update(service: Name, update: &QualityUpdate) -> Self {
        Self::Update { service, update: StoredUpdate::of(update) }
    }

    pub fn mode(service: Name, mode: Mode, former: Mode) -> Self {
        Self::Mode { service, mode: StoredMode::of(mode), former: StoredMode::of(former) }
    }

    pub fn anew(service: Name, mode: Mode) -> Self {
        Self::Anew { service, mode: StoredMode::of(mode) }
    }
}
