//! Finding what is wrong with the installation now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{Duration, Name, Severity};
use eventloom_runtime::State;

use crate::delivery::{DeliveryState, Outbox};
use crate::inputs::Inputs;
use crate::parts::Parts;
use crate::peers::Peers;
use crate::wire::ServiceStatus;
use crate::worker::Driver;

const SENSOR: &str = "health/sensor";
const BLIND: &str = "health/blind";
const DEGRADED: &str = "health/degraded";
const SOURCE: &str = "health/source";
const DELIVERY: &str = "health/delivery";
const REFUSED: &str = "health/refused";
const PEER: &str = "health/peer";
/// The kinds of health alarm. An alarm has its kind in place of a request's name.
pub(crate) const KINDS: [&str; 7] = [SENSOR, BLIND, DEGRADED, SOURCE, DELIVERY, REFUSED, PEER];

/// A kind, and the name of what has failed.
pub(super) type Subject = (Name, Name);

#[derive(Default)]
pub(super) struct Trouble {
    pub severity: Severity,
    /// The alarm's summary. It may be empty if the problem is already known.
    pub summary: String,
    /// The request and the key whose silences cover it too.
    pub instance: Option<(Name, Option<Name>)>,
    pub remind: Option<Duration>,
    /// Whether a sensor that the instance could use is in maintenance, which silences the alarm.
    pub is_planned: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub troubles: BTreeMap<Subject, Trouble>,
    /// The subjects that are not yet known to be failing or working, as after a restart.
    pub undecided: BTreeSet<Subject>,
}

pub(super) struct Surveyor {
    driver: Arc<Driver>,
    inputs: Arc<Inputs>,
    peers: Arc<Peers>,
    outbox: Arc<Outbox>,
}

impl Survey {
    fn add(&mut self, kind: &str, name: &str, severity: Severity, summary: String) {
        self.troubles.insert((kind.into(), name.into()), Trouble { severity, summary, ..Trouble::default() });
    }
}

impl Surveyor {
    pub fn new(parts: &Parts, outbox: Arc<Outbox>) -> Self {
        Self {
            driver: parts.driver.clone(),
            inputs: parts.inputs.clone(),
            peers: parts.peers.clone(),
            outbox,
        }
    }

    pub fn survey(&self, is_known: &dyn Fn(&Subject) -> bool) -> Survey {
        let (mut survey, mut planned) = (Survey::default(), BTreeSet::new());
        self.driver.scan_services(|node, id, service| {
            let what = match ServiceStatus::of(node, id) {
                // The source's own alarm covers it. One that was down before stays so.
                ServiceStatus::Down if node.status().is_cut_off(id) => {
                    survey.undecided.insert((SENSOR.into(), service.id.clone()));
                    return;
                }
                ServiceStatus::Down => "is down",
                ServiceStatus::Faulty => {
                    "sends an implausible value, or has stopped sending one of its values"
                }
                ServiceStatus::Maintenance => return planned.extend(node.status().candidate_of(id)),
                _ => return,
            };
            let last = node
                .status()
                .last_reading(id)
                .map_or("it has sent nothing".into(), |time| format!("its last reading was at {time}"));
            survey.add(
                SENSOR,
                &service.id,
                Severity::Minor,
                format!("The sensor {} {what}; {last}", service.id),
            );
        });
        self.survey_requests(&mut survey, is_known);
        for trouble in survey.troubles.values_mut() {
            trouble.is_planned = trouble.instance.as_ref().is_some_and(|instance| planned.contains(instance));
        }
        self.survey_connections(&mut survey);
        survey
    }

    fn survey_requests(&self, survey: &mut Survey, is_known: &dyn Fn(&Subject) -> bool) {
        for request in self.driver.requests() {
            let (name, mut states) = (&request.name, self.driver.states(&request.name));
            if states.is_empty() {
                states.push((None, State::Blind));
            }
            self.driver.scan(
                states.into_iter().filter(|(_, state)| *state != State::Ok),
                |node, (key, state)| {
                    // A request that cannot raise its alarms is as urgent as those would be.
                    let (kind, severity, remind, what) = match (state, &request.notification) {
                        (State::Blind, own) => (BLIND, own.severity, own.remind, "cannot match"),
                        _ => (DEGRADED, Severity::Warning, None, "is outside its bounds"),
                    };
                    let subject = (
                        kind.into(),
                        key.as_ref().map_or_else(|| name.clone(), |key| format!("{name}/{key}").into()),
                    );
                    let summary = (!is_known(&subject)).then(|| {
                        let detail = node
                            .status()
                            .instance(name, &key)
                            .map_or("no feature has its signals".into(), |one| one.detail);
                        format!("The request {} {what}: {detail}", subject.1)
                    });
                    let instance = Some((name.clone(), key));
                    survey.troubles.insert(
                        subject,
                        Trouble {
                            severity,
                            summary: summary.unwrap_or_default(),
                            instance,
                            remind,
                            is_planned: false,
                        },
                    );
                },
            );
        }
    }

    fn survey_connections(&self, survey: &mut Survey) {
        for (name, source) in self.inputs.sources() {
            let (status, detail) =
                (&source["live"]["status"], source["live"]["detail"].as_str().unwrap_or_default());
            if status == "down" {
                survey.add(
                    SOURCE,
                    &name,
                    Severity::Major,
                    format!("No readings come from the source {name}: {detail}"),
                );
            } else if status == "connecting" {
                survey.undecided.insert((SOURCE.into(), name.into()));
            }
        }
        for peer in self.peers.all() {
            let live = peer.shown().live;
            if live.is_down() {
                survey.add(
                    PEER,
                    &peer.name,
                    Severity::Major,
                    format!("The peer {} is down: {}", peer.name, live.detail),
                );
            }
        }
        for status in self.outbox.list() {
            let (name, live) = (&status.name, &status.live);
            match live.trouble().filter(|_| live.status != DeliveryState::Failing || live.keeps_failing()) {
                Some(why) => survey.add(
                    DELIVERY,
                    name,
                    Severity::Major,
                    format!("The subscription {name} does not deliver: {why}"),
                ),
                None if live.backlog > 0 => {
                    survey.undecided.insert((DELIVERY.into(), name.as_str().into()));
                }
                None => {}
            }
            if live.refused > 0 {
                let summary =
                    format!("The receiver of the subscription {name} has refused entries, which are kept");
                survey.add(REFUSED, name, Severity::Major, summary);
            }
        }
    }
}
