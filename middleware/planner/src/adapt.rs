//! Decides what to change in a running plan. Each step unfixes more of the plan, and searches over that part.

use std::collections::BTreeSet;

use eventloom_model::{Bound, Combine, Quality, ServiceId, Strategy, Utility};
use eventloom_search::{Candidate, Options, Part, Pick, Problem, solve};
use itertools::Itertools;
use petgraph::stable_graph::NodeIndex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::catalog::{Catalog, Mode, Standing};
use crate::choices::{Choices, DEAD_PENALTY, Found, PROBATION_PENALTY, UNWANTED_PENALTY, Way};
use crate::plan::{Plan, Source, Use};

/// How many nodes above the critical ones are tried before the whole request is composed again.
const MOST_PARENTS: usize = 32;
/// Measured quality is noisy: without a margin, a degraded request would keep trading similar sensors.
const DEGRADED_MARGIN: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Local,
    Recompose,
    Parent,
    Global,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Keep,
    Change(Step, Found),
    /// The budget ran out.
    Undecided,
}

/// One search for a better plan. Like [`Choices`], it can run on another thread.
pub struct Adaptation {
    pub choices: Choices,
    /// The members to blame, worst first.
    pub critical: Vec<ServiceId>,
    uses: Vec<(SmallVec<[ServiceId; 1]>, Part)>,
    /// What the running plan pays for members that cannot, or may not, go on.
    penalty: f64,
    quality: Quality,
    /// The share by which a plan must be cheaper to replace one that is within its bounds. None if none may.
    margin: Option<f64>,
    /// The slots of the nodes above the critical ones, nearest first.
    parents: Vec<Vec<u32>>,
}

/// What a step may change.
enum Scope {
    /// Any part with exactly these slots.
    Equivalents(BTreeSet<Vec<u32>>),
    /// Any part within the slots marked.
    Within(Vec<bool>),
}

struct OutOfBudget;

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Recompose => "recompose",
            Self::Parent => "parent",
            Self::Global => "global",
        }
    }
}

impl Adaptation {
    /// Prepares the search. `suspects` are the members to blame if a bound is broken. Dead and displaced ones are added
    /// here. The `unwanted` members, and uncalibrated ones, stay only if the bounds need them.
    pub fn new(catalog: &Catalog, plan: &Plan, suspects: &[ServiceId], unwanted: &[ServiceId]) -> Self {
        let mut choices = Choices::new(catalog, &plan.brief, &plan.members);
        let mut critical = plan.dead_members(catalog);
        // A combination counts once, however many of its members have failed.
        let failed = plan.uses.iter().filter_map(|one| Some((one.dead(catalog).next()?, one)));
        let failed = failed.into_group_map().into_iter().sorted_by_key(|(id, _)| *id);
        let (mut penalty, offered) = (DEAD_PENALTY * failed.len() as f64, choices.services.len());
        for (id, kept) in failed {
            let kept = kept.into_iter();
            let (parts, ways) = kept.map(|one| (one.part.clone(), Way::Kept(one.clone()))).unzip();
            let class = choices.class(parts, ways, None);
            choices.add(catalog, id, class, &plan.members);
            choices.problem.candidates.last_mut().into_iter().for_each(|dead| dead.penalty = DEAD_PENALTY);
        }
        let medians = (0..offered).filter(|_| plan.brief.combine == Some(Combine::Median));
        let medians: BTreeSet<_> = medians.map(|candidate| choices.members(candidate)).collect();
        for one in &plan.uses {
            let services: SmallVec<[ServiceId; 5]> = one.services().collect();
            let is_pinned = services.len() == 1 && catalog.mode(one.service()) == Mode::Pinned;
            let is_displaced = !is_pinned && one.part.slots.iter().any(|slot| choices.pinned[*slot as usize]);
            // An equivalent has come, or come back.
            let is_outdated = !medians.is_empty() && !medians.contains(&services[..]);
            if (is_displaced || is_outdated) && !services.iter().any(|id| critical.contains(id)) {
                critical.push(one.service());
                penalty += DEAD_PENALTY;
            }
        }
        let unwanted =
            unwanted.iter().copied().chain(plan.uses.iter().filter_map(|one| one.uncalibrated(catalog)));
        for id in &unwanted.unique().filter(|id| !critical.contains(id)).collect::<Vec<_>>() {
            let own =
                choices.problem.candidates.iter_mut().zip(&choices.services).filter(|(_, own)| *own == id);
            own.for_each(|(candidate, _)| candidate.penalty = UNWANTED_PENALTY);
            critical.push(*id);
            penalty += UNWANTED_PENALTY;
        }
        let quality = plan.quality(catalog);
        if penalty == 0.0 && quality.meets(&plan.brief.bounds) {
            for index in 0..choices.services.len() {
                let is_new =
                    choices.members(index).iter().any(|id| catalog.standing(*id) == Standing::Recovered);
                let candidate = &mut choices.problem.candidates[index];
                if is_new && !candidate.current {
                    candidate.penalty = PROBATION_PENALTY;
                }
            }
        }
        let suspects: Vec<_> = suspects.iter().filter(|id| !critical.contains(id)).copied().collect();
        critical.extend(suspects);
        let parents = match plan.brief.strategy {
            Strategy::Incremental => parents(catalog, plan, &critical, &choices),
            _ => Vec::new(),
        };
        let uses = plan.uses.iter().map(|one| (one.services().collect(), one.part.clone())).collect();
        Self { choices, critical, uses, penalty, quality, margin: plan.brief.margin, parents }
    }

    /// Lets any cheaper plan replace the running one, as if the request were new.
    pub fn reconsider(&mut self) {
        self.margin = Some(0.0);
    }

    /// Runs the search. With a `budget`, gives up once its searches together have taken that many steps.
    pub fn run(&self, mut budget: Option<u64>) -> Verdict {
        match self.decide(&mut budget) {
            Ok(Some((step, found))) => Verdict::Change(step, found),
            Ok(None) => Verdict::Keep,
            Err(OutOfBudget) => Verdict::Undecided,
        }
    }

    fn decide(&self, budget: &mut Option<u64>) -> Result<Option<(Step, Found)>, OutOfBudget> {
        let (brief, utility) = (&self.choices.brief, self.choices.problem.utility);
        if brief.strategy == Strategy::Never {
            return Ok(None);
        }
        if self.penalty == 0.0 && self.quality.meets(&brief.bounds) {
            let Some(margin) = self.margin else { return Ok(None) };
            let found = self.search(&self.widest(), &brief.bounds, utility, 0.0, budget)?;
            let limit = (1.0 - margin) * utility.cost(&self.quality);
            return Ok(found
                .filter(|found| utility.cost(&self.value(found).0) < limit)
                .map(|found| self.named(found)));
        }
        for (step, scope) in self.steps() {
            if let Some(found) = self.search(&scope, &brief.bounds, utility, 0.0, budget)? {
                return Ok(Some((step, found)));
            }
        }
        self.best_effort(budget)
    }

    /// The fallback when no plan of stable services meets the bounds. Prefers fewer dead members, and then closeness to
    /// the bounds.
    fn best_effort(&self, budget: &mut Option<u64>) -> Result<Option<(Step, Found)>, OutOfBudget> {
        let (bounds, scope) = (&self.choices.brief.bounds, self.widest());
        let (holding, broken): (Vec<Bound>, Vec<Bound>) =
            bounds.iter().partition(|b| b.holds(self.quality[b.metric]));
        if self.penalty > 0.0 {
            let nearness = self.choices.nearness(bounds);
            // Only a member that cannot serve is replaced at the cost of a bound that holds.
            let kept = if self.penalty < DEAD_PENALTY { &holding[..] } else { &[] };
            let Some(nearest) = self.search(&scope, kept, nearness, f64::MAX, budget)? else {
                return Ok(None);
            };
            let dead = |found: &Found| (self.value(found).1 / DEAD_PENALTY).floor();
            let within = self.search(&scope, bounds, self.choices.problem.utility, f64::MAX, budget)?;
            let best = within.filter(|within| dead(within) <= dead(&nearest)).unwrap_or(nearest);
            let mends = !broken.is_empty()
                && self.value(&best).0.meets(bounds)
                && self.value(&best).1 <= self.penalty;
            return Ok((mends || self.value(&best).1 < self.penalty).then(|| self.named(best)));
        }
        let nearness = self.choices.nearness(&broken);
        let gap = |quality: &Quality| -> f64 {
            let loss =
                |b: &Bound| Utility::loss(b.metric, quality[b.metric]) - Utility::loss(b.metric, b.limit);
            broken.iter().map(|bound| nearness.rates[bound.metric] * loss(bound).max(0.0)).sum()
        };
        let found = self.search(&scope, &holding, nearness, 0.0, budget)?;
        let limit = (1.0 - DEGRADED_MARGIN) * gap(&self.quality);
        Ok(found.filter(|found| gap(&self.value(found).0) < limit).map(|found| self.named(found)))
    }

    fn steps(&self) -> Vec<(Step, Scope)> {
        let blamed =
            || self.uses.iter().filter(|(ids, _)| self.is_critical(ids)).map(|(_, part)| &part.slots);
        let within = |more: &[u32]| {
            let mut free = vec![false; self.choices.problem.slots];
            blamed()
                .flatten()
                .copied()
                .chain(more.iter().copied())
                .for_each(|slot| free[slot as usize] = true);
            Scope::Within(free)
        };
        let mut steps = Vec::new();
        let strategy = self.choices.brief.strategy;
        if strategy != Strategy::Global {
            steps.push((Step::Local, Scope::Equivalents(blamed().cloned().collect())));
        }
        if strategy == Strategy::Incremental {
            steps.extend(blamed().any(|slots| slots.len() > 1).then(|| (Step::Recompose, within(&[]))));
            steps.extend(self.parents.iter().map(|slots| (Step::Parent, within(slots))));
        }
        if strategy != Strategy::Local {
            steps.push((Step::Global, self.widest()));
        }
        steps
    }

    fn is_critical(&self, services: &[ServiceId]) -> bool {
        services.iter().any(|id| self.critical.contains(id))
    }

    fn widest(&self) -> Scope {
        if self.choices.brief.strategy != Strategy::Local {
            return Scope::Within(vec![true; self.choices.problem.slots]);
        }
        let free = self.uses.iter().filter(|(ids, _)| self.critical.is_empty() || self.is_critical(ids));
        Scope::Equivalents(free.map(|(_, part)| part.slots.clone()).collect())
    }

    /// Names a change that no single step was tried for by what it does.
    fn named(&self, found: Found) -> (Step, Found) {
        let problem = &self.choices.problem;
        let slots = |pick: &Pick| &problem.classes[problem.candidates[pick.candidate].class][pick.part].slots;
        let swaps =
            found.picks.iter().all(|pick| self.uses.iter().any(|(_, part)| part.slots == *slots(pick)));
        (
            if swaps && self.choices.brief.strategy != Strategy::Global { Step::Local } else { Step::Global },
            found,
        )
    }

    /// A plan's quality and its penalties.
    fn value(&self, found: &Found) -> (Quality, f64) {
        let distinct: BTreeSet<usize> = found.picks.iter().map(|pick| pick.candidate).collect();
        let candidates = || distinct.iter().map(|index| &self.choices.problem.candidates[*index]);
        (Quality::fold(candidates().map(|c| &c.quality)), candidates().map(|c| c.penalty).sum())
    }

    /// Searches the plans that keep all outside the scope, among candidates with at most this penalty.
    fn search(
        &self,
        scope: &Scope,
        bounds: &[Bound],
        utility: Utility,
        most_penalty: f64,
        budget: &mut Option<u64>,
    ) -> Result<Option<Found>, OutOfBudget> {
        let whole = &self.choices.problem;
        let is_free = |part: &Part| match scope {
            Scope::Equivalents(slots) => slots.contains(&part.slots),
            Scope::Within(free) => part.slots.iter().all(|slot| free[*slot as usize]),
        };
        let (classes, candidates) = Default::default();
        let mut problem =
            Problem { slots: whole.slots, classes, candidates, bounds: bounds.to_vec(), utility };
        let (mut candidate_of, mut parts_of) = (Vec::new(), Vec::<Vec<usize>>::new());
        let mut narrowed: Vec<Option<Option<usize>>> = vec![None; whole.classes.len()];
        for (index, candidate) in
            whole.candidates.iter().enumerate().filter(|(_, c)| c.penalty <= most_penalty)
        {
            let parts = &whole.classes[candidate.class];
            let is_used = |part: &Part| {
                self.uses.iter().any(|(ids, own)| ids[..] == *self.choices.members(index) && own == part)
            };
            let mut narrow = || {
                let kept: Vec<usize> = (0..parts.len())
                    .filter(|p| is_free(&parts[*p]) || (candidate.current && is_used(&parts[*p])))
                    .collect();
                (!kept.is_empty()).then(|| {
                    problem.classes.push(kept.iter().map(|part| parts[*part].clone()).collect());
                    parts_of.push(kept);
                    parts_of.len() - 1
                })
            };
            let class = if candidate.current {
                narrow()
            } else {
                *narrowed[candidate.class].get_or_insert_with(narrow)
            };
            if let Some(class) = class {
                problem.candidates.push(Candidate { class, ..candidate.clone() });
                candidate_of.push(index);
            }
        }
        let outcome = solve(&problem, &Options { budget: *budget, ..Options::default() });
        if let Some(left) = budget {
            let spent = outcome.steps + whole.candidates.len() as u64;
            *left = left.checked_sub(spent).filter(|_| outcome.proven).ok_or(OutOfBudget)?;
        }
        let in_whole = |pick: Pick| Pick {
            candidate: candidate_of[pick.candidate],
            part: parts_of[problem.candidates[pick.candidate].class][pick.part],
        };
        let proven =
            outcome.proven && problem.candidates.len() == whole.candidates.len() && bounds == whole.bounds;
        Ok(outcome.picks.map(|picks| Found {
            picks: picks.into_iter().map(in_whole).collect(),
            proven,
            genetic: outcome.genetic,
        }))
    }
}

/// Climbs the hierarchy from the critical nodes, through the classes that can serve this request.
fn parents(catalog: &Catalog, plan: &Plan, critical: &[ServiceId], choices: &Choices) -> Vec<Vec<u32>> {
    let mut usable: FxHashMap<NodeIndex, usize> = FxHashMap::default();
    for candidate in &choices.problem.candidates {
        usable.extend(choices.origins[candidate.class].map(|origin| (origin, candidate.class)));
    }
    let uses_of = |id: ServiceId| plan.uses.iter().filter(move |one| one.services().contains(&id));
    let blamed: Vec<&Use> = critical.iter().flat_map(|id| uses_of(*id)).collect();
    let touches =
        |part: &&Part| blamed.iter().any(|one| part.slots.binary_search(&one.part.slots[0]).is_ok());
    let mut level: Vec<NodeIndex> = (blamed.iter())
        .filter_map(|one| match &one.source {
            Source::Feed(feed) => catalog.hierarchy.class_of_signal(&feed.signal),
            Source::Member(_, member) => {
                catalog.hierarchy.class_of_pattern(catalog.entry(member.service).pattern.as_ref()?)
            }
        })
        .collect();
    let related: FxHashSet<NodeIndex> = choices.origins.iter().flatten().copied().collect();
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while !level.is_empty() && found.len() < MOST_PARENTS {
        let above = level.iter().flat_map(|class| catalog.hierarchy.parents(*class));
        level = above.filter(|class| related.contains(class) && seen.insert(*class)).collect();
        let classes = level.iter().filter_map(|class| usable.get(class));
        let parts = classes.flat_map(|class| &choices.problem.classes[*class]).filter(touches);
        let nearest: BTreeSet<_> = parts.map(|part| (part.slots.len(), &part.slots)).collect();
        found.extend(nearest.into_iter().map(|(_, slots)| slots.clone()));
    }
    found.truncate(MOST_PARENTS);
    found
}
