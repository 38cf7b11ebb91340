//! The genetic operators. Each takes valid covers and gives valid covers.

use std::cell::RefCell;

use genevo::genetic::{Children, FitnessFunction, Genotype, Parents};
use genevo::operator::{CrossoverOp, GeneticOperator, MutationOp};
use rand::Rng;
use rand::seq::SliceRandom;

use crate::Pick;
use crate::draft::{Cover, Draft};
use crate::guide::Guide;
use crate::region::{Region, highest, overload};

/// Most holes are filled from this many of the slot's most promising parts.
const SHORTLIST: usize = 12;
/// How many sub-plans one crossover swaps at most.
const MOST_SWAPS: usize = 3;

impl Genotype for Cover {
    type Dna = usize;
}

/// The state that the genetic operators share.
pub struct Nursery<'a> {
    guide: Guide<'a>,
    region: &'a Region<'a>,
    draft: RefCell<Draft<'a>>,
    /// For each slot, the parts that may fill it, most promising first.
    options: Vec<Vec<usize>>,
    /// The difference in score between a slot's good options, which is the scale of the noise.
    spread: f64,
}

/// genevo clones its operators, so they are a reference to the nursery.
#[derive(Clone, Copy)]
pub struct Breeder<'n, 'a>(pub &'n Nursery<'a>);

impl<'a> Nursery<'a> {
    pub fn new(guide: Guide<'a>) -> Self {
        let (region, layout) = (guide.state.region, guide.state.layout);
        let draft = Draft::new(region);
        let score = |part| guide.score(&draft, part).map_or(f64::INFINITY, |(score, _)| score);
        let scores: Vec<f64> = (0..layout.parts.len()).map(score).collect();
        let ranked = |slot| {
            let mut parts: Vec<usize> =
                layout.holders(slot).filter(|&part| !guide.state.is_banned(part)).collect();
            let size = |part: usize| layout.parts[part].slots.len();
            parts.sort_by(|&a, &b| scores[a].total_cmp(&scores[b]).then(size(b).cmp(&size(a))));
            region.market.budget.add_sort(parts.len());
            parts
        };
        let options: Vec<Vec<usize>> = (0..layout.slots).map(ranked).collect();
        let contested = options.iter().filter(|parts| parts.len() > 1);
        let mut gaps: Vec<f64> =
            contested.map(|parts| scores[parts[3.min(parts.len() - 1)]] - scores[parts[0]]).collect();
        gaps.sort_by(f64::total_cmp);
        // Where all cost the same, any noise at all makes for variety.
        let spread = gaps.get(gaps.len() / 2).map_or(0.0, |gap| gap.max(1e-9));
        Self { guide, region, draft: RefCell::new(draft), options, spread }
    }

    /// A new individual, if one try makes it.
    pub fn spawn(&self, rng: &mut impl Rng) -> Option<Cover> {
        let draft = &mut *self.draft.borrow_mut();
        let mut guide = self.guide;
        guide.charges = guide.charges.map(|charge| charge * rng.gen_range(0.8..1.3));
        if rng.gen_bool(0.15) {
            guide = guide.cautious(10_f64.powf(rng.gen_range(-1.0..2.0)));
        }
        let any = self.region.members.choose(rng).filter(|_| rng.gen_bool(0.5));
        guide.levels = highest(guide.levels, any.map_or([f64::INFINITY; 2], |member| member.levels));
        draft.clear();
        if rng.gen_bool(0.7) {
            draft.holes_mut().shuffle(rng);
        }
        self.complete(&guide, draft, None, rng)
    }

    /// The individual that is closest to some picks.
    pub fn adopt(&self, picks: &[Pick], rng: &mut impl Rng) -> Option<Cover> {
        let (draft, market) = (&mut *self.draft.borrow_mut(), self.region.market);
        draft.clear();
        for pick in picks {
            let class = market.problem.candidates[pick.candidate].class;
            let part = market.layout.parts_of(class).start + pick.part;
            let same =
                self.region.members_of(class).find(|&m| self.region.members[m].candidate == pick.candidate);
            if let Some(member) = same.or_else(|| Some(self.guide.cheapest(class)?.0)) {
                draft.add(part, member);
            }
        }
        self.complete(&self.guide, draft, None, rng)
    }

    /// Fills the holes, with any part but `shunned` if it can.
    fn complete(
        &self,
        guide: &Guide,
        draft: &mut Draft,
        shunned: Option<usize>,
        rng: &mut impl Rng,
    ) -> Option<Cover> {
        let most = if rng.gen_bool(0.75) { SHORTLIST } else { usize::MAX };
        let options = |slot: usize| {
            let parts = self.options[slot].iter().copied().enumerate();
            // A part of one slot always fits, so it is always an option.
            let is_single = |part: usize| self.guide.state.layout.parts[part].slots.len() == 1;
            parts
                .filter(move |&(place, part)| Some(part) != shunned && (place < most || is_single(part)))
                .map(|(_, part)| part)
        };
        let noise = self.spread * rng.gen_range(0.0..2.0);
        guide.fill(draft, options, || noise * rng.r#gen::<f64>()).then(|| guide.finish(draft))
    }

    /// The guide for a cover's offspring: at its levels, and leaning on the bounds that it breaks.
    fn guide_for(&self, cover: &Cover, rng: &mut impl Rng) -> Guide<'a> {
        let mut guide = Guide { levels: self.region.levels(&cover.members), ..self.guide };
        let pressure = (self.region.cost(&cover.members) - self.region.offset).max(1e-6);
        for (charge, load) in
            guide.charges.iter_mut().zip(self.region.load(&cover.members)).take(self.region.rows)
        {
            *charge *= rng.gen_range(0.7..1.4);
            if load > 1.0 {
                *charge += pressure * 10_f64.powf(rng.gen_range(-1.0..2.0));
            }
        }
        self.region.market.budget.add(3 * cover.members.len());
        guide
    }

    /// Moves one bottleneck level to some member's, and chooses again wherever that matters.
    fn shift_level(&self, guide: &mut Guide, draft: &mut Draft, cover: &Cover, rng: &mut impl Rng) {
        let (metric, members) = (rng.gen_range(0..2), &self.region.members);
        guide.levels[metric] = if rng.gen_bool(0.5) {
            members.choose(rng).map_or(0.0, |member| member.levels[metric])
        } else {
            guide.levels[metric] * rng.gen_range(0.7..1.0)
        };
        for (part, member) in cover.uses(self.region) {
            if members[member].excess(&guide.levels) > 0.0 {
                draft.remove(part);
            }
        }
        for &member in &cover.members {
            if let Some((member, _)) = guide.cheapest(members[member].class) {
                draft.set_member(member);
            }
        }
    }
}

impl GeneticOperator for Breeder<'_, '_> {
    fn name() -> String {
        "Cover-Breeder".to_owned()
    }
}

impl CrossoverOp<Cover> for Breeder<'_, '_> {
    /// The first parent, with some sub-plans swapped for the second's over the same slots.
    fn crossover<R: Rng>(&self, parents: Parents<Cover>, rng: &mut R) -> Children<Cover> {
        let (nursery, [mother, father]) = (self.0, &parents[..]) else { return parents };
        let (draft, layout) = (&mut *nursery.draft.borrow_mut(), nursery.guide.state.layout);
        draft.copy(mother);
        let mut fathers = vec![(0, 0); layout.slots];
        let mut unlike = Vec::new();
        for (part, member) in father.uses(nursery.region) {
            layout.parts[part].slots().for_each(|slot| fathers[slot] = (part, member));
            if !draft.has(part) || draft.member_of(layout.parts[part].class) != Some(member) {
                unlike.push((part, member));
            }
        }
        nursery.region.market.budget.add(50 + 4 * layout.slots);
        // Each graft leaves holes that the next ones fill, until both parents' parts end at the same
        // slots. A sub-plan that keeps growing is cut short, and its edge is mended.
        let mut grafts = rng.gen_range(1..=unlike.len().max(1));
        let swaps = rng.gen_range(1..=MOST_SWAPS);
        for &first in unlike.choose_multiple(rng, swaps) {
            let mut next = Some(first);
            while let Some((part, member)) = next.filter(|_| grafts > 0) {
                draft.force(part, member, |other| father.parts.binary_search(&other).is_err());
                draft.set_member(member);
                grafts -= 1;
                next = draft.hole().map(|slot| fathers[slot]);
            }
        }
        let guide = nursery.guide_for(mother, rng);
        nursery.complete(&guide, draft, None, rng).into_iter().collect()
    }
}

impl MutationOp<Cover> for Breeder<'_, '_> {
    fn mutate<R: Rng>(&self, cover: Cover, rng: &mut R) -> Cover {
        let nursery = self.0;
        let (draft, region) = (&mut *nursery.draft.borrow_mut(), nursery.region);
        let layout = &region.market.layout;
        let Some(&part) = cover.parts.choose(rng) else { return cover };
        let class = layout.parts[part].class;
        let mut guide = nursery.guide_for(&cover, rng);
        let mut shunned = None;
        draft.copy(&cover);
        match rng.gen_range(0..10) {
            // Replace a member.
            0 | 1 => draft.set_member(rng.gen_range(region.members_of(class))),
            // Replace all members, to suit other charges or levels.
            2 => nursery.shift_level(&mut guide, draft, &cover, rng),
            // Split a part, or all of its class's, into whatever else fills the slots.
            3..=5 => {
                shunned = Some(part);
                layout.parts_of(class).for_each(|part| draft.remove(part));
                if let Some(&other) = cover.parts.choose(rng).filter(|_| rng.gen_bool(0.5)) {
                    draft.remove(other);
                }
            }
            // Merge: bring in another part, or all of its class's, in place of those that it meets.
            _ => {
                let options = &nursery.options[rng.gen_range(0..layout.slots)];
                let new = options[(rng.r#gen::<f64>().powi(3) * options.len() as f64) as usize];
                let class = layout.parts[new].class;
                if let Some((member, _)) = guide.cheapest(class) {
                    if layout.parts_of(class).len() > 1 && rng.gen_bool(0.5) {
                        draft.hand_over(class, member);
                    } else {
                        let evict = rng.gen_bool(0.8);
                        draft.force(new, member, |_| evict);
                    }
                }
            }
        }
        draft.holes_mut().shuffle(rng);
        nursery.complete(&guide, draft, shunned, rng).unwrap_or(cover)
    }
}

impl FitnessFunction<Cover, i64> for Breeder<'_, '_> {
    /// Meeting the bounds comes first; then the cost or, failing that, how far off they are; then the ties.
    fn fitness_of(&self, cover: &Cover) -> i64 {
        let region = self.0.region;
        region.market.budget.add(4 * cover.members.len());
        let overload = overload(&region.load(&cover.members));
        let badness = if overload > 0.0 { overload } else { region.cost(&cover.members) };
        let changes = cover.members.iter().filter(|&&member| region.members[member].is_change).count();
        let ties = (changes.min(1023) << 10 | cover.members.len().min(1023)) as i64;
        // The bits of floats that are not negative sort as the floats do.
        -(i64::from(overload > 0.0) << 62 | (badness.abs().to_bits() >> 21 << 20) as i64 | ties)
    }

    fn average(&self, all: &[i64]) -> i64 {
        (all.iter().map(|&fitness| i128::from(fitness)).sum::<i128>() / all.len().max(1) as i128) as i64
    }

    fn highest_possible_fitness(&self) -> i64 {
        0
    }

    fn lowest_possible_fitness(&self) -> i64 {
        -i64::MAX
    }
}
