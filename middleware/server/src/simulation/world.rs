//! The machines of one simulation, and the faults that affect them.

use std::sync::Arc;

use eventloom_storage::broker::memory::Link;
use tokio::sync::{mpsc, oneshot};

use super::calls::{Call, Calls, Incoming, Reply};
use super::case::{Case, Fault, Tick};
use super::machine::Machine;
use crate::worker::Driver;

/// A single server or a cluster: what runs on each machine, and what outlasts it.
pub(crate) trait Deployment {
    /// For each machine, whether it takes calls.
    fn listeners(&self) -> Vec<bool>;

    /// Spawns a process's tasks. It is called in the process's new machine.
    fn start(&mut self, host: usize, calls: Calls);

    /// Whether the process is dead by now, if it is to crash after `writes` writes.
    fn crash(&mut self, host: usize, writes: u8) -> bool;

    /// Sets the state of a machine's link and disk for the coming tick.
    fn disturb(&mut self, host: usize, link: Link, is_disk_full: bool);

    fn deal_leases(&mut self, _now: Tick, _bits: u8) {}

    /// What a process answers readers from, if it has got so far.
    fn driver(&self, host: usize) -> Option<Arc<Driver>>;
}

pub(super) struct World<'a> {
    case: &'a Case,
    deployment: Box<dyn Deployment>,
    hosts: Vec<Host>,
    /// The hosts that take calls.
    gateways: Vec<usize>,
}

#[derive(Default)]
struct Host {
    machine: Option<Machine>,
    /// None once its process has been told to stop.
    listener: Option<mpsc::UnboundedSender<Incoming>>,
    /// Whether its process is to end before it runs again without a fault.
    is_doomed: bool,
    is_stalled: bool,
}

impl<'a> World<'a> {
    pub fn new(case: &'a Case, deployment: Box<dyn Deployment>) -> Self {
        let listeners = deployment.listeners();
        let gateways = (0..listeners.len()).filter(|host| listeners[*host]).collect();
        Self { case, deployment, hosts: listeners.iter().map(|_| Host::default()).collect(), gateways }
    }

    pub fn call(&self, gateway: usize, call: Call) -> Reply {
        let (sender, reply) = oneshot::channel();
        if let Some(listener) = &self.hosts[self.gateways[gateway % self.gateways.len()]].listener {
            _ = listener.send((call, sender));
        }
        reply
    }

    /// Begins and ends the faults that are due, and starts the processes that should run.
    pub fn disturb(&mut self, now: Tick) {
        for number in 0..self.hosts.len() {
            self.disturb_host(now, number);
        }
    }

    fn disturb_host(&mut self, now: Tick, number: usize) {
        let (count, host) = (self.hosts.len(), &mut self.hosts[number]);
        let (mut link, mut is_disk_full, mut skew, mut is_down) = (Link::Up, false, 0, false);
        host.is_stalled = false;
        for &(begins, _, fault, lasts) in self.case.faults.iter().filter(|(_, own, ..)| own % count == number)
        {
            match fault {
                _ if now < begins => {}
                Fault::ClockStep(step) => skew += step,
                Fault::Takeover(bits) if now == begins => self.deployment.deal_leases(now, bits),
                _ if now >= begins + lasts => {}
                Fault::Takeover(_) => {}
                Fault::Crash(writes) => {
                    is_down = true;
                    if self.deployment.crash(number, writes) {
                        (host.machine, host.listener) = (None, None);
                    }
                }
                Fault::Stop => (is_down, host.listener) = (true, None),
                Fault::Stall => host.is_stalled = true,
                Fault::ClockExcursion(step) => skew += step,
                Fault::FullDisk => is_disk_full = true,
                Fault::Link(own) => link = own,
            }
        }
        if !is_down && (host.is_doomed || host.machine.is_none()) {
            host.machine = None;
            let (listener, calls) = mpsc::unbounded_channel();
            let machine = Machine::start(now, skew);
            machine.call(now, || self.deployment.start(number, calls));
            (host.machine, host.listener) = (Some(machine), Some(listener));
        }
        host.is_doomed = is_down;
        if let Some(machine) = &mut host.machine {
            machine.skew = skew;
        }
        self.deployment.disturb(number, link, is_disk_full);
    }

    /// Runs each process for one tick.
    pub fn run(&self, now: Tick) {
        for machine in
            self.hosts.iter().filter(|host| !host.is_stalled).filter_map(|host| host.machine.as_ref())
        {
            machine.run(now);
        }
    }

    /// The drivers of the processes that take calls.
    pub fn drivers(&self) -> impl Iterator<Item = Arc<Driver>> {
        let running = self.gateways.iter().filter(|host| self.hosts[**host].listener.is_some());
        running.filter_map(|host| self.deployment.driver(*host))
    }
}
