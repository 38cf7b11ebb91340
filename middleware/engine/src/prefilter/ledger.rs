//! Counting the readings that no operator ever took. One reading may wait in several stacks.

use eventloom_model::ServiceId;

/// What the pre-filters have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prefiltered {
    /// Readings that no operator has taken, or will.
    pub dropped: u64,
    /// Those of them that have come since the batch began.
    pub in_batch: u64,
    /// Readings that no operator has taken so far, and that wait in a stack.
    pub stacked: u64,
    /// Under [`Sampled`](super::Prefilter::Sampled): the intervals in which a condition held, and that were passed to
    /// its operator.
    pub intervals_found: u64,
    pub intervals_missed: u64,
}

impl std::iter::Sum for Prefiltered {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            dropped: a.dropped + b.dropped,
            in_batch: a.in_batch + b.in_batch,
            stacked: a.stacked + b.stacked,
            intervals_found: a.intervals_found + b.intervals_found,
            intervals_missed: a.intervals_missed + b.intervals_missed,
        })
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    dropped: u64,
    /// The same, by service number.
    dropped_of: Vec<u64>,
    /// Of the reading that is being handed in, once a stack holds it.
    current: Option<Ticket>,
    entries: Vec<Entry>,
    vacant: Vec<Ticket>,
    stacked: u64,
    batch: u64,
    /// The dropped readings that came before this batch.
    before_batch: u64,
    pub intervals_found: u64,
    pub intervals_missed: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Ticket(u32);

#[derive(Clone, Copy)]
struct Entry {
    service: ServiceId,
    holders: u32,
    taken: bool,
    batch: u64,
}

impl Ledger {
    /// Issues a ticket to a stack that keeps the current reading. The ticket must be [settled](Self::settle) once.
    #[inline]
    pub fn ticket(&mut self, service: ServiceId) -> Ticket {
        let ticket = *self.current.get_or_insert_with(|| {
            // The reading holds its own ticket until every condition has seen it.
            let entry = Entry { service, holders: 1, taken: false, batch: self.batch };
            self.stacked += 1;
            let ticket = self.vacant.pop().unwrap_or(Ticket(self.entries.len() as u32));
            match self.entries.get_mut(ticket.0 as usize) {
                Some(vacant) => *vacant = entry,
                None => self.entries.push(entry),
            }
            ticket
        });
        self.entries[ticket.0 as usize].holders += 1;
        ticket
    }

    /// Whether a stack holds the current reading.
    pub fn is_current_stacked(&self) -> bool {
        self.current.is_some()
    }

    /// Called once every condition has seen the current reading.
    #[inline]
    pub fn end_reading(&mut self, service: ServiceId, taken: bool) {
        match self.current {
            None => self.count(service, taken),
            Some(ticket) => {
                self.current = None;
                self.settle(ticket, taken);
            }
        }
    }

    pub fn settle(&mut self, ticket: Ticket, taken: bool) {
        let entry = &mut self.entries[ticket.0 as usize];
        entry.holders -= 1;
        if entry.holders == 0 {
            self.vacant.push(ticket);
        }
        if !entry.taken && (taken || entry.holders == 0) {
            entry.taken = taken;
            self.stacked -= 1;
            self.before_batch += u64::from(!taken && entry.batch != self.batch);
            let service = entry.service;
            self.count(service, taken);
        }
    }

    #[inline]
    fn count(&mut self, service: ServiceId, taken: bool) {
        if self.dropped_of.len() <= service.index() {
            self.dropped_of.resize(service.index() + 1, 0);
        }
        self.dropped_of[service.index()] += u64::from(!taken);
        self.dropped += u64::from(!taken);
    }

    pub fn dropped_of(&self, service: ServiceId) -> u64 {
        self.dropped_of.get(service.index()).copied().unwrap_or(0)
    }

    pub fn begin_batch(&mut self) {
        (self.batch, self.before_batch) = (self.batch + 1, self.dropped);
    }

    pub fn counts(&self) -> Prefiltered {
        let Self { dropped, stacked, intervals_found, intervals_missed, .. } = *self;
        Prefiltered {
            dropped,
            in_batch: dropped - self.before_batch,
            stacked,
            intervals_found,
            intervals_missed,
        }
    }
}
