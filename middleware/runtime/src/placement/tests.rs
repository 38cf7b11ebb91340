//! A model cluster, whose workers warm up after each move and cannot be more than fully busy.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

struct Cluster {
    placer: Placer,
    second: u64,
    workers: Vec<Worker>,
    partitions: Vec<Partition>,
    /// The work that each partition needs.
    demand: Vec<f64>,
    /// The second until which each worker warms up.
    warming: Vec<u64>,
    noise: f64,
    random: StdRng,
}

impl Cluster {
    fn new(workers: usize, partitions: usize) -> Self {
        let mut cluster = Self {
            placer: Placer::default(),
            second: 0,
            workers: Vec::new(),
            partitions: vec![Partition::default(); partitions],
            demand: vec![0.0; partitions],
            warming: Vec::new(),
            noise: 0.0,
            random: StdRng::seed_from_u64(0),
        };
        (0..workers).for_each(|_| cluster.join());
        cluster
    }

    fn settled(workers: usize) -> Self {
        let mut cluster = Self::new(workers, 32);
        assert_eq!(cluster.run(100).len(), 32);
        cluster
    }

    fn join(&mut self) {
        let id = format!("{}-{}", self.workers.len(), self.second);
        self.workers.push(Worker { id, standing: Standing::Ready, busy: 0.0, lag: Duration::ZERO });
        self.warming.push(0);
    }

    fn kill_last(&mut self) {
        self.held(self.workers.len() - 1).into_iter().for_each(|at| self.partitions[at].holder = None);
        self.workers.pop();
        self.warming.pop();
    }

    fn held(&self, worker: usize) -> Vec<usize> {
        (0..self.partitions.len()).filter(|&at| self.partitions[at].holder == Some(worker)).collect()
    }

    fn counts(&self) -> Vec<usize> {
        let mut counts: Vec<_> = (0..self.workers.len()).map(|worker| self.held(worker).len()).collect();
        counts.sort_unstable();
        counts
    }

    fn need(&self, worker: usize) -> f64 {
        self.held(worker).iter().map(|&at| self.demand[at]).sum()
    }

    fn load(&mut self, worker: usize, need: f64) {
        let held = self.held(worker);
        held.iter().for_each(|&at| self.demand[at] = need / held.len() as f64);
    }

    fn run(&mut self, seconds: u64) -> Vec<Move> {
        (0..seconds).flat_map(|_| self.step()).collect()
    }

    fn step(&mut self) -> Vec<Move> {
        self.second += 1;
        for worker in 0..self.workers.len() {
            let (need, is_warming) = (self.need(worker), self.second < self.warming[worker]);
            let measured = need * (1.0 + self.noise * self.random.gen_range(-1.0..1.0));
            let busy = if is_warming { 1.0 } else { measured.min(1.0) };
            self.workers[worker].busy = busy;
            for at in self.held(worker) {
                self.partitions[at].is_running = true;
                self.partitions[at].busy = busy * self.demand[at] / need.max(1e-9);
            }
        }
        let moves = self.placer.place(Duration::from_secs(self.second), &self.workers, &self.partitions);
        for &Move { partition, to, .. } in &moves {
            assert_eq!(self.workers[to].standing, Standing::Ready);
            let from = self.partitions[partition].holder.replace(to);
            assert_ne!(from, Some(to));
            from.into_iter().chain([to]).for_each(|worker| self.warming[worker] = self.second + 10);
        }
        moves
    }

    fn are_together(&self, a: usize, b: usize) -> bool {
        self.partitions[a].holder == self.partitions[b].holder
    }
}

fn are_all(moves: &[Move], reason: Reason) -> bool {
    !moves.is_empty() && moves.iter().all(|one| one.reason == reason)
}

#[test]
fn a_newcomer_gets_its_share_at_once_and_nothing_else_moves() {
    let mut cluster = Cluster::settled(1);
    for count in 2..=9 {
        cluster.join();
        let moves = cluster.step();
        assert!(are_all(&moves, Reason::Joined) && moves.iter().all(|one| one.to == count - 1));
        assert_eq!(moves.len(), 32 / count);
        assert!(cluster.counts()[count - 1] <= 32 / count + 1);
    }
    assert_eq!(cluster.run(600), []);
}

#[test]
fn only_the_partitions_of_a_dead_or_leaving_worker_move() {
    let mut cluster = Cluster::settled(4);
    cluster.kill_last();
    let moves = cluster.step();
    assert!(are_all(&moves, Reason::Orphaned));
    assert_eq!((moves.len(), cluster.counts()), (8, vec![10, 11, 11]));
    cluster.workers[0].standing = Standing::Leaving;
    assert!(are_all(&cluster.step(), Reason::Leaving));
    assert_eq!(cluster.counts(), [0, 16, 16]);
    cluster.workers.iter_mut().for_each(|worker| worker.standing = Standing::Leaving);
    assert_eq!(cluster.run(100), []);
}

#[test]
fn a_restarted_worker_gets_just_what_it_had() {
    let mut cluster = Cluster::settled(2);
    let had = cluster.held(1);
    cluster.workers[1].standing = Standing::Doubtful;
    cluster.join();
    assert_eq!(cluster.run(3), []);
    cluster.workers.swap(1, 2);
    had.iter().for_each(|&at| cluster.partitions[at].holder = Some(2));
    cluster.kill_last();
    assert_eq!((cluster.step().len(), cluster.held(1)), (16, had));
}

#[test]
fn an_idle_cluster_is_evened_by_instances() {
    let mut cluster = Cluster::settled(2);
    let crowded = cluster.held(0)[..8].to_vec();
    crowded.iter().for_each(|&at| cluster.partitions[at].instances = 100);
    assert_eq!(cluster.run(50), []);
    assert!(are_all(&cluster.run(600), Reason::Evened));
    assert_eq!(crowded.iter().filter(|at| cluster.held(0).contains(at)).count(), 4);
}

#[test]
fn partitions_that_read_each_other_come_together_and_stay_so() {
    let mut cluster = Cluster::settled(2);
    (0..32).step_by(2).for_each(|at| cluster.partitions[at].reads = vec![at as u16 + 1]);
    let are_paired = |cluster: &Cluster| (0..32).step_by(2).all(|at| cluster.are_together(at, at + 1));
    assert!(are_all(&cluster.run(600), Reason::Gathered));
    assert!(are_paired(&cluster));
    cluster.join();
    assert_eq!(cluster.step().len(), 10);
    assert!(are_paired(&cluster));
    cluster.kill_last();
    cluster.step();
    assert!(are_paired(&cluster));
}

#[test]
fn a_chain_through_all_partitions_is_cut_in_few_places() {
    let mut cluster = Cluster::settled(1);
    (0..31).for_each(|at| cluster.partitions[at].reads = vec![at as u16 + 1]);
    cluster.join();
    assert_eq!(cluster.step().len(), 16);
    assert_eq!((0..31).filter(|&at| !cluster.are_together(at, at + 1)).count(), 1);
}

#[test]
fn a_group_is_split_only_when_it_overloads_its_worker() {
    let mut cluster = Cluster::settled(2);
    let (a, b) = (cluster.held(0)[0], cluster.held(0)[1]);
    cluster.partitions[a].reads = vec![b as u16];
    (cluster.demand[a], cluster.demand[b]) = (0.3, 0.3);
    assert_eq!(cluster.run(600), []);
    (cluster.demand[a], cluster.demand[b]) = (0.5, 0.5);
    assert_eq!(cluster.run(600).len(), 1);
    cluster.demand.fill(0.0);
    assert_eq!(cluster.run(7200), []);
    assert!(!cluster.are_together(a, b));
}

#[test]
fn only_a_lasting_overload_is_forwarded_and_only_to_where_there_is_room() {
    let mut cluster = Cluster::settled(2);
    for (first, second, seconds) in
        [(0.8, 0.0, 600), (0.1, 0.0, 60), (1.5, 0.0, 12), (0.1, 0.7, 60), (1.0, 0.7, 600)]
    {
        cluster.load(0, first);
        cluster.load(1, second);
        assert_eq!(cluster.run(seconds), []);
    }
    cluster.load(1, 0.1);
    assert!(are_all(&cluster.run(90), Reason::Overloaded));
    assert!(cluster.need(0) < ROOM && cluster.need(1) < ROOM);
    assert_eq!(cluster.run(7200), []);
}

#[test]
fn a_lagging_worker_is_helped_unless_it_is_catching_up() {
    let mut cluster = Cluster::settled(2);
    for lag in (0..100).rev() {
        cluster.workers[0].lag = Duration::from_secs(lag);
        assert_eq!(cluster.step(), []);
    }
    cluster.workers[0].lag = Duration::from_secs(5);
    assert!(are_all(&cluster.run(20), Reason::Overloaded));
}

#[test]
fn a_lag_that_follows_one_partition_is_not_passed_back_and_forth() {
    for culprit in 0..32 {
        let (mut cluster, mut moves) = (Cluster::settled(2), 0);
        for _ in 0..3000 {
            for (at, worker) in cluster.workers.iter_mut().enumerate() {
                worker.lag =
                    Duration::from_secs(9 * u64::from(cluster.partitions[culprit].holder == Some(at)));
            }
            moves += cluster.step().iter().filter(|one| one.partition == culprit).count();
        }
        assert!(moves <= 1, "{culprit} moved {moves} times");
    }
}

#[test]
fn a_pin_holds_against_overload_and_newcomers_while_it_lasts() {
    let mut cluster = Cluster::settled(2);
    let pinned = cluster.held(0)[..8].to_vec();
    pinned
        .iter()
        .for_each(|&at| (cluster.partitions[at].wish, cluster.demand[at]) = (Some(Wish::On(1)), 0.12));
    assert!(are_all(&cluster.run(3), Reason::Wished));
    cluster.join();
    cluster.run(600);
    assert!(pinned.iter().all(|at| cluster.held(1).contains(at)));
    pinned.iter().for_each(|&at| cluster.partitions[at].wish = None);
    assert!(are_all(&cluster.run(60), Reason::Overloaded));
}

#[test]
fn a_wish_to_spread_is_granted_once() {
    let mut cluster = Cluster::settled(3);
    let wished = cluster.held(0)[..9].to_vec();
    wished.iter().for_each(|&at| cluster.partitions[at].wish = Some(Wish::Spread));
    assert_eq!(cluster.run(3).len(), 6);
    assert!(cluster.run(600).iter().all(|one| !wished.contains(&one.partition)));
    assert!((0..3).all(|worker| wished.iter().filter(|at| cluster.held(worker).contains(at)).count() == 3));
}

#[test]
fn any_cluster_keeps_every_partition_held_and_comes_to_rest() {
    for seed in 0..50 {
        let mut random = StdRng::seed_from_u64(seed);
        let count = random.gen_range(1..48);
        let mut cluster = Cluster::new(random.gen_range(1..6), count);
        (cluster.noise, cluster.random) = (0.2, StdRng::seed_from_u64(seed));
        for _ in 0..8 {
            match random.gen_range(0..4) {
                0 => cluster.join(),
                1 if cluster.workers.len() > 1 => cluster.kill_last(),
                _ => {
                    let scale = random.gen_range(0.0..3.0) * cluster.workers.len() as f64 / count as f64;
                    for at in 0..count {
                        cluster.demand[at] = scale * random.gen_range(0.0..1.0f64).powi(4);
                        let partition = &mut cluster.partitions[at];
                        partition.instances = random.gen_range(0..50);
                        partition.reads =
                            random.gen_bool(0.3).then(|| random.gen_range(0..50)).into_iter().collect();
                        partition.wish = [Wish::On(0), Wish::Spread].get(random.gen_range(0..30)).copied();
                    }
                }
            }
            cluster.step();
            assert_eq!(cluster.counts().iter().sum::<usize>(), count, "seed {seed}");
            cluster.run(random.gen_range(0..90));
        }
        let rounds = (0..400).filter(|_| !cluster.step().is_empty()).count();
        assert!(rounds <= 8, "seed {seed}: {rounds} rounds");
        // Noise may yet tip a worker that is on the edge, but that must not start an exchange.
        let late = cluster.run(400);
        let moved: std::collections::BTreeSet<_> = late.iter().map(|one| one.partition).collect();
        assert_eq!(moved.len(), late.len(), "seed {seed}: {late:?}");
    }
}
