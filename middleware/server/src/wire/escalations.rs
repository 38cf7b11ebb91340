//! Escalations, as they are ordered and shown.

use eventloom_model::{BadInput, Duration, Name};
use eventloom_runtime::{Escalation, Measure, Node, Shedding, Target};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::cluster::Findings;

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = OverloadStrategy)]
enum Strategy {
    ShedInterval,
    ShedCount,
    ShedProbability,
    ShedSemantic,
    Defer,
    Forward,
    Replan,
    Refuse,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DeferralOrder)]
enum Sequence {
    OldestFirst,
    NewestFirst,
}

/// A stream or a request, a strategy, and that strategy's parameters.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = EscalationOrder)]
pub(crate) struct Order {
    /// A service's id.
    stream: Option<String>,
    request: Option<String>,
    strategy: Strategy,
    /// For `shed_probability` and `shed_semantic`: the share of readings to shed. For `forward`: the share of instances
    /// to forward, by default all.
    share: Option<f64>,
    /// For `shed_count`: how many readings to keep before each one that is shed.
    after: Option<u32>,
    /// `shed_interval`: the first `most` readings of each interval are kept.
    interval_ms: Option<u32>,
    most: Option<u32>,
    /// For `defer`: the order in which deferred readings are processed, by default `oldest_first`.
    order: Option<Sequence>,
    /// For `defer`: the most deferred readings to process a second. 0 keeps them all on disk.
    rate: Option<u32>,
    /// For `forward`: the peer to forward to, by default any.
    peer: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = EscalationState)]
enum State {
    Active,
    Paused,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = EscalationOwner)]
enum Owner {
    Operator,
    Controller,
}

/// An escalation in force. Parameters that it does not set are null.
#[derive(Serialize, ToSchema)]
#[schema(as = Escalation)]
pub(crate) struct WireEscalation {
    id: u64,
    #[schema(required)]
    stream: Option<String>,
    #[schema(required)]
    request: Option<String>,
    strategy: Strategy,
    #[schema(required)]
    share: Option<f64>,
    #[schema(required)]
    after: Option<u32>,
    #[schema(required)]
    interval_ms: Option<u32>,
    #[schema(required)]
    most: Option<u32>,
    #[schema(required)]
    order: Option<Sequence>,
    #[schema(required)]
    rate: Option<u32>,
    #[schema(required)]
    peer: Option<String>,
    state: State,
    by: Owner,
    since: String,
    /// Why the controller chose it, or why it has less effect than it might seem to.
    detail: String,
}

impl WireEscalation {
    /// In a cluster, with what the workers say of it.
    pub fn of(escalation: &Escalation, node: &Node, findings: Option<&Findings>) -> Self {
        let Order { stream, request, strategy, share, after, interval_ms, most, order, rate, peer } =
            Order::of(escalation);
        let reasons = match findings {
            Some(findings) => vec![findings.detail(escalation)],
            None => vec![escalation.detail.clone(), node.accounts().caveat(escalation)],
        };
        Self {
            id: escalation.id,
            stream,
            request,
            strategy,
            share,
            after,
            interval_ms,
            most,
            order,
            rate,
            peer,
            state: if escalation.is_paused { State::Paused } else { State::Active },
            by: if escalation.is_automatic { Owner::Controller } else { Owner::Operator },
            since: escalation.since.to_string(),
            detail: reasons.into_iter().filter(|reason| !reason.is_empty()).collect::<Vec<_>>().join("; "),
        }
    }

    /// Oldest first.
    pub fn all(node: &Node, findings: Option<&Findings>) -> Vec<Self> {
        // A worker that is behind may not know yet that an operator has stepped in.
        let is_left = |one: &Escalation| node.accounts().escalations().all(|own| own.target != one.target);
        let theirs: Vec<_> = findings.into_iter().flat_map(Findings::controllers).filter(is_left).collect();
        let mut all: Vec<_> =
            node.accounts().escalations().chain(&theirs).map(|one| Self::of(one, node, findings)).collect();
        all.sort_by_key(|one| one.id);
        all
    }

    pub fn is_automatic(&self) -> bool {
        matches!(self.by, Owner::Controller)
    }
}

impl Order {
    pub fn parse(body: &[u8]) -> Result<Self, BadInput> {
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).map_err(|error| {
            let remedy = r#"send JSON such as {"request": "jam", "strategy": "shed_semantic", "share": 0.5}"#;
            BadInput::new(format!("the body is not an escalation: {error}"), remedy)
        })
    }

    pub fn of(escalation: &Escalation) -> Self {
        let (stream, request) = match &escalation.target {
            Target::Stream(id) => (Some(id.to_string()), None),
            Target::Request(name) => (None, Some(name.to_string())),
        };
        let (share, after, interval_ms, most, order, rate, peer) = Default::default();
        let plain =
            |strategy| Self { stream, request, strategy, share, after, interval_ms, most, order, rate, peer };
        match escalation.measure.clone() {
            Measure::Shed(Shedding::Interval { length, most }) => {
                Self { interval_ms: Some(length.0 as u32), most: Some(most), ..plain(Strategy::ShedInterval) }
            }
            Measure::Shed(Shedding::Count { after }) => {
                Self { after: Some(after), ..plain(Strategy::ShedCount) }
            }
            Measure::Shed(Shedding::Probability(share)) => {
                Self { share: Some(share), ..plain(Strategy::ShedProbability) }
            }
            Measure::Shed(Shedding::Semantic(share)) => {
                Self { share: Some(share), ..plain(Strategy::ShedSemantic) }
            }
            Measure::Defer { newest_first, rate } => {
                let order = if newest_first { Sequence::NewestFirst } else { Sequence::OldestFirst };
                Self { order: Some(order), rate, ..plain(Strategy::Defer) }
            }
            Measure::Forward { peer, share } => Self {
                share: Some(share),
                peer: peer.as_deref().map(str::to_owned),
                ..plain(Strategy::Forward)
            },
            Measure::Replan => plain(Strategy::Replan),
            Measure::Refuse => plain(Strategy::Refuse),
        }
    }

    pub fn names_a_target(&self) -> bool {
        self.stream.is_some() || self.request.is_some()
    }

    pub fn target(&self) -> Result<Target, BadInput> {
        match (self.stream.as_deref(), self.request.as_deref()) {
            (Some(id), None) => Ok(Target::Stream(id.into())),
            (None, Some(name)) => Ok(Target::Request(name.into())),
            _ => Err(BadInput::new("an escalation has one target", "give either `stream` or `request`")),
        }
    }

    pub fn measure(&self) -> Result<Measure, BadInput> {
        let (takes, example): (&[&str], _) = match self.strategy {
            Strategy::ShedInterval => (&["interval_ms", "most"], "give `interval_ms`, above 0, and `most`"),
            Strategy::ShedCount => (&["after"], "give `after`, the number kept before one is shed, above 0"),
            Strategy::ShedProbability | Strategy::ShedSemantic => {
                (&["share"], "give `share`, above 0 and at most 1")
            }
            Strategy::Defer => (&["order", "rate"], "give `order`, `rate`, or nothing"),
            Strategy::Forward => {
                (&["peer", "share"], "give `peer`, a `share` above 0 and at most 1, or nothing")
            }
            Strategy::Replan | Strategy::Refuse => (&[], "give no parameter"),
        };
        let fields = json!(self);
        let mut given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let is_taken =
            |name: &str| ["stream", "request", "strategy"].contains(&name) || takes.contains(&name);
        if let Some((name, _)) = given.find(|(name, _)| !is_taken(name)) {
            return Err(BadInput::new(format!("{} takes no `{name}`", fields["strategy"]), example));
        }
        let is_share = |share: &f64| *share > 0.0 && *share <= 1.0;
        let shed = |rule: Option<Shedding>| rule.map(Measure::Shed);
        let measure = match self.strategy {
            Strategy::ShedInterval => shed(
                (self.interval_ms.filter(|length| *length > 0).zip(self.most))
                    .map(|(length, most)| Shedding::Interval { length: Duration(length.into()), most }),
            ),
            Strategy::ShedCount => {
                shed(self.after.filter(|after| *after > 0).map(|after| Shedding::Count { after }))
            }
            Strategy::ShedProbability => shed(self.share.filter(is_share).map(Shedding::Probability)),
            Strategy::ShedSemantic => shed(self.share.filter(is_share).map(Shedding::Semantic)),
            Strategy::Defer => Some(Measure::Defer {
                newest_first: self.order == Some(Sequence::NewestFirst),
                rate: self.rate,
            }),
            Strategy::Forward => (self.share.or(Some(1.0)).filter(is_share))
                .map(|share| Measure::Forward { peer: self.peer.as_deref().map(Name::from), share }),
            Strategy::Replan => Some(Measure::Replan),
            Strategy::Refuse => Some(Measure::Refuse),
        };
        let cause = || format!("a parameter of {} is missing or out of range", fields["strategy"]);
        measure.ok_or_else(|| BadInput::new(cause(), example))
    }
}
