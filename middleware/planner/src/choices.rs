//! What the catalog offers for one brief, as a problem for the search.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{Combine, MemberLabel, Metric, Metrics, Name, Origin, ServiceId, Signal, Utility};
use eventloom_search::{Candidate, Options, Outcome, Part, Pick, Problem, solve};
use itertools::Itertools;
use petgraph::stable_graph::NodeIndex;

use crate::brief::Brief;
use crate::catalog::{Catalog, Mode, Provider, Standing};
use crate::combination::Combination;
use crate::labels;
use crate::member_figures::MemberFigures;
use crate::plan::{Plan, Use};
use crate::reuse::{Placement, placements};
use crate::shortfall::Shortfall;
use crate::streams::upstream;

/// The candidates for one brief. Borrows nothing from the catalog, so it can be searched on another thread.
pub struct Choices {
    pub(crate) brief: Arc<Brief>,
    pub(crate) problem: Problem,
    /// By class and part, as in the problem.
    pub(crate) ways: Vec<Vec<Way>>,
    /// By class, its place in the hierarchy if it is a class of complex services.
    pub(crate) origins: Vec<Option<NodeIndex>>,
    /// By candidate: its service, or the leading one of several.
    pub(crate) services: Vec<ServiceId>,
    /// By candidate.
    combinations: BTreeMap<usize, Combination>,
    /// Whether every combination that the request allows is a candidate.
    is_complete: bool,
    /// By slot, whether a pinned service has it.
    pub(crate) pinned: Vec<bool>,
}

/// How a candidate fills a part.
#[derive(Clone)]
pub(crate) enum Way {
    Feed,
    Placed(Placement, Vec<MemberLabel>),
    /// As the running plan does, with a service that can no longer serve.
    Kept(Use),
}

/// The result of a search, for [`Choices::plan`].
#[derive(Clone, Debug)]
pub struct Found {
    pub(crate) picks: Vec<Pick>,
    /// Whether no plan is better.
    pub proven: bool,
    pub genetic: bool,
}

/// Far above any real cost, so that these are chosen only where nothing else will do.
pub(crate) const PROBATION_PENALTY: f64 = 1e3;
pub(crate) const UNWANTED_PENALTY: f64 = 2e3;
pub(crate) const DEAD_PENALTY: f64 = 1e6;

impl Plan {
    /// The plan nearest to the bounds, for a request that must run although none meets them. Where a
    /// signal has no live source, it waits on a dead one.
    pub fn last_resort(catalog: &Catalog, brief: &Arc<Brief>) -> Option<Plan> {
        let mut choices = gather(catalog, brief, &[], |_, _| true);
        // A combination is only made of services that can serve.
        let is_fit = |id| catalog.can_serve(id, None) && catalog.outvoted(id).next().is_none();
        for (candidate, id) in choices.problem.candidates.iter_mut().zip(&choices.services) {
            // Nearness to the bounds comes before calibration, which only settles ties.
            candidate.penalty = if candidate.penalty < UNWANTED_PENALTY { candidate.penalty } else { 1e-2 };
            candidate.penalty += if is_fit(*id) { 0.0 } else { DEAD_PENALTY };
        }
        choices.problem.utility = choices.weigh(&brief.weights);
        let (bounds, utility) = (Vec::new(), choices.nearness(&brief.bounds));
        let outcome = solve(&Problem { bounds, utility, ..choices.problem.clone() }, &Options::default());
        Some(choices.plan(&Found::from(outcome)?, catalog))
    }

    /// A plan of just these services, whatever state they are in, as one that ran before a restart.
    pub fn of_members(catalog: &Catalog, brief: &Arc<Brief>, members: &[Name]) -> Option<Plan> {
        let admits = |id, _: Column| members.contains(&catalog.entry(id).id);
        let mut choices = gather_as(catalog, brief, &[], admits, brief.combine.map(|_| Grouping::Whole));
        choices.problem.utility = choices.weigh(&brief.weights);
        let within = solve(&choices.problem, &Options::default());
        let unbounded =
            || solve(&Problem { bounds: Vec::new(), ..choices.problem.clone() }, &Options::default());
        Some(choices.plan(&Found::from(within).or_else(|| Found::from(unbounded()))?, catalog))
    }

    /// A plan of simple services that can serve now and are `fit`, whatever the bounds. `current` are sorted.
    pub fn plain(
        catalog: &Catalog,
        brief: &Arc<Brief>,
        current: &[ServiceId],
        fit: impl Fn(ServiceId) -> bool,
    ) -> Option<Plan> {
        let admits = |id, column: Column| column.is_some() && can_serve(catalog, id, column) && fit(id);
        let mut choices = gather(catalog, brief, current, admits);
        choices.problem.utility = choices.weigh(&brief.weights);
        choices.problem.utility = choices.nearness(&brief.bounds);
        choices.problem.bounds.clear();
        let picks = solve(&choices.problem, &Options::default()).picks?;
        Some(choices.plan(&Found { picks, proven: false, genetic: false }, catalog))
    }
}

pub(crate) fn gather(
    catalog: &Catalog,
    brief: &Arc<Brief>,
    current: &[ServiceId],
    admits: impl Fn(ServiceId, Column) -> bool,
) -> Choices {
    gather_as(catalog, brief, current, admits, brief.combine.map(Grouping::Asked))
}

/// The signal that a simple service is asked for, and its column for that. None for a complex service.
type Column<'a> = Option<(&'a Signal, usize)>;

fn can_serve(catalog: &Catalog, id: ServiceId, column: Column) -> bool {
    column.map_or_else(
        || catalog.can_serve(id, None),
        |(signal, column)| catalog.can_deliver(signal, id, column),
    )
}

/// How the services of one signal become combinations.
#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    Asked(Combine),
    /// All together, whatever state they are in.
    Whole,
}

fn gather_as(
    catalog: &Catalog,
    brief: &Arc<Brief>,
    current: &[ServiceId],
    admits: impl Fn(ServiceId, Column) -> bool,
    grouping: Option<Grouping>,
) -> Choices {
    let utility = Utility { rates: Metrics::default() };
    let (slots, bounds) = (brief.slots.len(), brief.bounds.clone());
    let problem = Problem { slots, classes: Vec::new(), candidates: Vec::new(), bounds, utility };
    let (ways, origins, services, combinations, pinned) = Default::default();
    let mut choices = Choices {
        brief: brief.clone(),
        problem,
        ways,
        origins,
        services,
        combinations,
        is_complete: true,
        pinned,
    };
    let mut combined: BTreeMap<Combination, Vec<u32>> = BTreeMap::new();

    // A service with several columns may feed several signals, and is paid for once.
    let mut versatile: BTreeMap<ServiceId, Vec<u32>> = BTreeMap::new();
    let (mut features, mut uncalibrated) = (BTreeMap::new(), BTreeSet::new());
    brief.signals().for_each(|signal| *features.entry(signal.feature.name()).or_insert(0) += 1);
    for (signal, slots) in &brief.signals {
        let class = choices.feed_class(slots);
        // One column can feed two signals of a feature: in two units, or as a property and a wider one.
        let alone = features[&signal.feature.name()] == 1;
        let providers = catalog.providers_of(signal).iter().filter(|provider| {
            admits(provider.service, Some((signal, provider.column))) && provider.conversion(signal).is_some()
        });
        let is_raw = |one: &Provider| catalog.is_uncalibrated_for(signal, one.service, one.column);
        // Those that serve only together. Sorted.
        let mut bound = Vec::new();
        if let Some(grouping) = grouping {
            let is_steady = |provider: &&Provider| {
                let id = provider.service;
                let is_proven =
                    catalog.standing(id) != Standing::Probation || current.binary_search(&id).is_ok();
                grouping == Grouping::Whole
                    || (is_proven && catalog.can_deliver(signal, id, provider.column) && !is_raw(provider))
            };
            let mut steady: Vec<_> =
                providers.clone().filter(is_steady).map(|one| one.service).sorted().dedup().collect();
            let all = steady.clone();
            Combination::retain_fit(catalog, &mut steady);
            let groups = match grouping {
                Grouping::Asked(Combine::Auto) => {
                    let (groups, is_complete) = Combination::all_of(catalog, brief, &steady);
                    choices.is_complete &= is_complete;
                    groups
                }
                _ if steady.len() < 2 => Vec::new(),
                _ => {
                    bound.extend(
                        all.iter()
                            .filter(|id| grouping == Grouping::Whole || catalog.mode(**id) != Mode::Pinned),
                    );
                    vec![Combination::new(catalog, steady)]
                }
            };
            groups.into_iter().for_each(|group| combined.entry(group).or_default().extend(slots));
        }
        for provider in providers.filter(|one| bound.binary_search(&one.service).is_err()) {
            let id = provider.service;
            uncalibrated.extend(is_raw(provider).then_some(id));
            if alone && catalog.summaries[id.index()].has_one_column {
                choices.add(catalog, id, class, current);
            } else {
                versatile.entry(id).or_default().extend(slots);
            }
        }
    }
    let mut classes = BTreeMap::new();
    for (id, mut slots) in versatile {
        slots.sort_unstable();
        slots.dedup();
        let class = *classes.entry(slots).or_insert_with_key(|slots| choices.feed_class(slots));
        choices.add(catalog, id, class, current);
    }

    let simple = choices.services.len();
    for origin in catalog.hierarchy.made_of(&brief.outline.atoms()) {
        let Some((pattern, outline)) = catalog.hierarchy.pattern(origin) else { continue };
        let places = placements(pattern, outline, &brief.outline);
        let services = catalog.hierarchy.class(origin).services.iter().copied();
        let services = services.filter(|id| {
            catalog.summaries[id.index()].rank < brief.rank
                && admits(*id, None)
                && !brief.could_feed(outline, || catalog.entry(*id).seniority)
        });
        // Under a narrower window, labels decide which operators of an offer merge.
        let regroups = brief.outline.root().labelled && (!outline.is_flat() || outline.root().filtered);
        if regroups || places.iter().any(|place| place.needs_labels(&brief.outline)) {
            for id in services {
                let offered = catalog.entry(id).pattern.as_ref().unwrap_or(pattern);
                let mut places = places.clone();
                if regroups {
                    let mut own = placements(offered, outline, &brief.outline);
                    own.retain(|place| !places.contains(place));
                    places.extend(own);
                }
                let labelled = places.iter().filter_map(|place| {
                    let needed = place.pattern(&brief.pattern, &brief.outline);
                    Some((place.clone(), labels::delivered(&needed, offered, place.span)?))
                });
                if let Some(class) = choices.placed_class(origin, labelled) {
                    choices.add(catalog, id, class, current);
                }
            }
        } else if let Some(class) = choices.placed_class(origin, places.into_iter().map(|p| (p, Vec::new())))
        {
            services.for_each(|id| choices.add(catalog, id, class, current));
        }
    }
    if grouping == Some(Grouping::Asked(Combine::Median)) {
        // What a complex service has computed is no median.
        let complex = choices.problem.candidates[simple..].iter_mut().filter(|one| !one.current);
        complex.for_each(|candidate| candidate.penalty = PROBATION_PENALTY);
    }
    let figures = MemberFigures::of(catalog, brief);
    for (candidate, id) in choices.problem.candidates.iter_mut().zip(&choices.services).take(simple) {
        candidate.quality = figures.quality(*id);
        if uncalibrated.contains(id) {
            candidate.penalty = UNWANTED_PENALTY;
        }
    }
    for (combination, mut slots) in combined {
        slots.sort_unstable();
        let class = *classes.entry(slots).or_insert_with_key(|slots| choices.feed_class(slots));
        choices.add_combination(&figures, combination, class, current);
    }
    choices
}

impl Choices {
    /// The choices among the services that can serve now. `current` are the members of the running plan, sorted.
    pub fn new(catalog: &Catalog, brief: &Arc<Brief>, current: &[ServiceId]) -> Self {
        let mut choices = gather(catalog, brief, current, |id, column| can_serve(catalog, id, column));
        choices.obey_pins(catalog);
        choices.problem.utility = choices.weigh(&brief.weights);
        choices
    }

    /// The services that could serve, whatever state they are in. Sorted.
    pub fn candidates(catalog: &Catalog, brief: &Arc<Brief>) -> Vec<ServiceId> {
        let mut services = gather_as(catalog, brief, &[], |_, _| true, None).services;
        upstream(catalog, &brief.pattern, &mut services);
        services.sort();
        services.dedup();
        services
    }

    pub(crate) fn class(&mut self, parts: Vec<Part>, ways: Vec<Way>, origin: Option<NodeIndex>) -> usize {
        self.problem.classes.push(parts);
        self.ways.push(ways);
        self.origins.push(origin);
        self.ways.len() - 1
    }

    fn feed_class(&mut self, slots: &[u32]) -> usize {
        let parts = slots.iter().map(|slot| Part { slots: vec![*slot], overlaps: false }).collect();
        self.class(parts, vec![Way::Feed; slots.len()], None)
    }

    fn placed_class(
        &mut self,
        origin: NodeIndex,
        places: impl Iterator<Item = (Placement, Vec<MemberLabel>)>,
    ) -> Option<usize> {
        let (parts, ways): (Vec<_>, Vec<_>) = places
            .map(|(place, labels)| (place.part(&self.brief.outline), Way::Placed(place, labels)))
            .unzip();
        (!parts.is_empty()).then(|| self.class(parts, ways, Some(origin)))
    }

    #[inline]
    pub(crate) fn add(&mut self, catalog: &Catalog, id: ServiceId, class: usize, current: &[ServiceId]) {
        let summary = &catalog.summaries[id.index()];
        let current = current.binary_search(&id).is_ok();
        let penalty =
            if summary.standing == Standing::Probation && !current { PROBATION_PENALTY } else { 0.0 };
        self.problem.candidates.push(Candidate {
            class,
            quality: summary.quality,
            penalty,
            current,
            rank: summary.rank,
        });
        self.services.push(id);
    }

    fn add_combination(
        &mut self,
        figures: &MemberFigures,
        combination: Combination,
        class: usize,
        current: &[ServiceId],
    ) {
        let (catalog, members, figures) =
            (figures.catalog, combination.members(), combination.figures(figures));
        self.problem.candidates.push(Candidate {
            class,
            quality: Metrics::from_fn(|metric| figures[metric].value),
            penalty: 0.0,
            current: members.iter().all(|id| current.binary_search(id).is_ok()),
            // Of equal plans, one service wins over several.
            rank: members.iter().map(|id| catalog.summaries[id.index()].rank).max().unwrap_or_default(),
        });
        self.services.push(members[0]);
        self.combinations.insert(self.services.len() - 1, combination);
    }

    /// The services of a candidate, the leading one first.
    pub(crate) fn members(&self, candidate: usize) -> &[ServiceId] {
        self.combinations
            .get(&candidate)
            .map_or(std::slice::from_ref(&self.services[candidate]), Combination::members)
    }

    /// Takes from every other service the parts that a pinned one can fill.
    fn obey_pins(&mut self, catalog: &Catalog) {
        self.pinned = vec![false; self.problem.slots];
        let is_pinned =
            |id: ServiceId| catalog.mode(id) == Mode::Pinned && catalog.standing(id) != Standing::Probation;
        let pins: Vec<usize> = (0..self.services.len())
            .filter(|index| is_pinned(self.services[*index]) && self.members(*index).len() == 1)
            .collect();
        let shared = self.ways.len();
        for &index in &pins {
            let class = self.problem.candidates[index].class;
            let parts = self.problem.classes[class].clone();
            parts.iter().flat_map(|part| &part.slots).for_each(|slot| self.pinned[*slot as usize] = true);
            self.problem.candidates[index].class =
                self.class(parts, self.ways[class].clone(), self.origins[class]);
        }
        if pins.is_empty() {
            return;
        }
        for (parts, ways) in self.problem.classes.iter_mut().zip(&mut self.ways).take(shared) {
            let both = std::mem::take(parts).into_iter().zip(std::mem::take(ways));
            (*parts, *ways) =
                both.filter(|(part, _)| part.slots.iter().all(|s| !self.pinned[*s as usize])).unzip();
        }
        let mut combinations = std::mem::take(&mut self.combinations);
        let both =
            std::mem::take(&mut self.problem.candidates).into_iter().zip(std::mem::take(&mut self.services));
        for (index, (candidate, service)) in both.enumerate() {
            if !self.problem.classes[candidate.class].is_empty() {
                self.combinations.extend(combinations.remove(&index).map(|one| (self.services.len(), one)));
                self.problem.candidates.push(candidate);
                self.services.push(service);
            }
        }
    }

    /// Puts the metrics on one scale: losing 1% of a probability costs as much as 1% of a typical plan's
    /// price, energy or bandwidth, of the slowest candidate's latency, or of the range of security levels.
    pub(crate) fn weigh(&self, weights: &Metrics<f64>) -> Utility {
        let copies: Vec<f64> = (self.problem.classes.iter())
            .map(|parts| {
                parts.iter().map(|part| part.slots.len()).sum::<usize>().clamp(1, self.problem.slots)
            })
            .map(|filled| self.problem.slots as f64 / filled as f64)
            .collect();
        let candidates = &self.problem.candidates;
        let total: f64 = weights.0.iter().sum();
        let rates = Metrics::from_fn(|metric| {
            let scale = match metric {
                _ if weights[metric] == 0.0 => 0.0,
                Metric::Security => 4.0,
                Metric::Latency => candidates.iter().map(|c| c.quality[metric]).fold(0.0, f64::max),
                // One that nobody states cannot tell plans apart.
                _ if metric.is_probability() => f64::from(candidates.iter().any(|c| c.quality[metric] > 0.0)),
                _ => {
                    candidates.iter().map(|c| c.quality[metric] * copies[c.class]).sum::<f64>()
                        / candidates.len() as f64
                }
            };
            if scale > 0.0 { weights[metric] / total / scale } else { 0.0 }
        });
        Utility { rates }
    }

    pub fn utility(&self) -> &Utility {
        &self.problem.utility
    }

    /// The best plan within the bounds, or why there is none.
    pub fn search(&self, options: &Options) -> Result<Found, Shortfall> {
        let outcome = solve(&self.problem, options);
        let proven = outcome.proven;
        let found = Found::from(outcome).ok_or_else(|| self.shortfall(proven, options))?;
        Ok(Found { proven: proven && self.is_complete, ..found })
    }

    /// Whether a plan could meet the bounds once references have measured the accuracies that are unknown.
    pub fn may_meet_bounds(&self, catalog: &Catalog) -> bool {
        let figures = MemberFigures::of(catalog, &self.brief);
        let is_awaited = |id: &ServiceId| {
            figures.figure(*id, Metric::Accuracy).origin == Origin::Assumed && catalog.is_measurable(*id)
        };
        let awaited: Vec<_> =
            (0..self.services.len()).filter(|index| self.members(*index).iter().any(is_awaited)).collect();
        let mut problem = self.problem.clone();
        awaited.iter().for_each(|index| problem.candidates[*index].quality[Metric::Accuracy] = 1.0);
        !awaited.is_empty() && solve(&problem, &Options::default()).picks.is_some()
    }

    /// Weighs the metrics of these bounds. The request's preferences only settle near ties.
    pub(crate) fn nearness(&self, bounds: &[eventloom_model::Bound]) -> Utility {
        let bounded =
            self.weigh(&Metrics::from_fn(|m| f64::from(bounds.iter().any(|bound| bound.metric == m))));
        Utility {
            rates: Metrics::from_fn(|metric| {
                bounded.rates[metric] + 1e-4 * self.problem.utility.rates[metric]
            }),
        }
    }
}

impl Found {
    fn from(outcome: Outcome) -> Option<Self> {
        Some(Self { picks: outcome.picks?, proven: outcome.proven, genetic: outcome.genetic })
    }
}
