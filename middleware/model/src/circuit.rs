//! A plan in the form that an engine runs: a canonical pattern with services wired to its leaves.

use std::sync::Arc;

use crate::{Condition, Conversion, Duration, EngineKind, Name, Operand, Operation, Pattern, Signal};

/// A service's number in one catalog. Numbers are dense, and are never reused for another name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Circuit {
    /// With one feed for each of [`Condition::signals`], in that order.
    Condition(Condition, Vec<Feed>),
    Member(Member),
    Operation(Operation<Circuit>),
}

/// The column of a simple service that supplies a signal's readings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Feed {
    pub signal: Signal,
    pub service: ServiceId,
    pub column: usize,
    pub conversion: Conversion,
    /// For a signal that is made of matches, the circuit that produces them. The feed then has no column.
    pub through: Option<Arc<Circuit>>,
    /// For a combined signal, the columns beside this leading one. The value is the median of all.
    pub others: Option<Arc<[Feed]>>,
}

/// A part of the pattern that a complex service computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub service: ServiceId,
    /// The part, as text.
    pub covers: Name,
    /// The service's window may be wider than ours, so longer matches are dropped.
    pub span: Duration,
    pub labels: Vec<MemberLabel>,
    /// For one of our own running requests, its circuit. Its operators are then shared, not copied.
    pub inner: Option<Box<Circuit>>,
    /// The engine that runs that circuit.
    pub engine: EngineKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemberLabel {
    pub ours: Name,
    pub theirs: Name,
    pub column: usize,
}

impl ServiceId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Feed {
    /// Creates a feed that reads a single column.
    pub fn new(signal: Signal, service: ServiceId, column: usize, conversion: Conversion) -> Self {
        Self { signal, service, column, conversion, through: None, others: None }
    }

    /// Its own column, without those that it is combined with.
    pub fn alone(&self) -> Self {
        Self { others: None, ..self.clone() }
    }

    /// Itself, and then the others that it is combined with.
    pub fn members(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(self.others.as_deref().unwrap_or_default())
    }

    /// Visits its services, and every one that the circuit behind it names.
    pub fn visit_services(&self, visitor: &mut dyn FnMut(ServiceId)) {
        self.members().for_each(|member| visitor(member.service));
        self.through.iter().for_each(|inner| inner.visit_services(visitor));
    }
}

impl Circuit {
    /// Builds a circuit with no complex members. None if a signal has no feed.
    pub fn plain(pattern: &Pattern, feed: &impl Fn(&Signal) -> Option<Feed>) -> Option<Self> {
        Some(match pattern {
            Pattern::Condition(condition) => Self::Condition(
                condition.clone(),
                condition.signals().into_iter().map(feed).collect::<Option<_>>()?,
            ),
            Pattern::Operation(Operation { operator, operands, within, filter }) => {
                let wired = |one: &Operand<Pattern>| {
                    Some(Operand { role: one.role, pattern: Self::plain(&one.pattern, feed)? })
                };
                let operands = operands.iter().map(wired).collect::<Option<_>>()?;
                Self::Operation(Operation {
                    operator: *operator,
                    operands,
                    within: *within,
                    filter: filter.clone(),
                })
            }
        })
    }

    /// Visits every service that it names, with the running requests that it reuses.
    pub fn visit_services(&self, visitor: &mut dyn FnMut(ServiceId)) {
        match self {
            Self::Condition(_, feeds) => feeds.iter().for_each(|feed| feed.visit_services(visitor)),
            Self::Member(member) => {
                visitor(member.service);
                member.inner.iter().for_each(|inner| inner.visit_services(visitor));
            }
            Self::Operation(operation) => {
                operation.operands.iter().for_each(|operand| operand.pattern.visit_services(visitor))
            }
        }
    }

    /// The maximum duration of one of its events.
    pub fn span(&self) -> Duration {
        match self {
            Self::Condition(condition, _) => condition.span(),
            Self::Member(member) => member.span,
            Self::Operation(operation) => operation.span(Self::span),
        }
    }

    /// The label that a `where` above it can read.
    pub fn label(&self) -> Option<&Name> {
        match self {
            Self::Condition(condition, _) => condition.label.as_ref().map(|label| &label.name),
            _ => None,
        }
    }

    /// Visits the parts that take readings: conditions, and other people's complex services.
    pub fn visit_leaves<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        match self {
            Self::Member(Member { inner: Some(inner), .. }) => inner.visit_leaves(visitor),
            Self::Operation(operation) => {
                operation.operands.iter().for_each(|o| o.pattern.visit_leaves(visitor))
            }
            Self::Condition(_, feeds) => {
                feeds
                    .iter()
                    .filter_map(|feed| feed.through.as_ref())
                    .for_each(|inner| inner.visit_leaves(visitor));
                visitor(self);
            }
            leaf => visitor(leaf),
        }
    }

    /// The columns that it reads.
    pub fn feeds(&self) -> Vec<&Feed> {
        let leading = self.leading_feeds();
        if leading.iter().all(|feed| feed.others.is_none()) {
            return leading;
        }
        leading.into_iter().flat_map(Feed::members).collect()
    }

    /// Whether any of its signals is combined.
    pub fn combines(&self) -> bool {
        self.leading_feeds().iter().any(|feed| feed.others.is_some())
    }

    /// The columns that give its signals their readings: one for each.
    pub fn leading_feeds(&self) -> Vec<&Feed> {
        let mut found = Vec::new();
        self.visit_leaves(&mut |leaf| {
            if let Self::Condition(_, feeds) = leaf {
                found.extend(feeds.iter().filter(|feed| feed.through.is_none()));
            }
        });
        found
    }

    /// The distinct services whose readings it takes, sorted.
    pub fn sources(&self) -> Vec<ServiceId> {
        let mut sources = Vec::new();
        self.visit_leaves(&mut |leaf| match leaf {
            Self::Condition(_, feeds) => {
                let columns = feeds.iter().filter(|feed| feed.through.is_none()).flat_map(Feed::members);
                sources.extend(columns.map(|feed| feed.service))
            }
            Self::Member(member) => sources.push(member.service),
            Self::Operation(_) => {}
        });
        sources.sort();
        sources.dedup();
        sources
    }
}
