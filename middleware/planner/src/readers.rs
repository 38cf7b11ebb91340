//! What a request needs of the streams that it reads by name, and whether a change would take that away.

use std::collections::BTreeSet;
use std::mem::discriminant;

use eventloom_model::{EVERYTHING, Expr, Feature, Name, Query, Request, Signal, composed};

use crate::refusal::{Reason, Refusal};
use crate::resolve::is_pooling;
use crate::schema::{Producer, Schema, Schemas};
use crate::streams::{no_value, service_name};

/// A request, seen as a reader of named streams.
pub struct Reader<'a> {
    name: &'a Name,
    reads: Vec<Read<'a>>,
}

/// One `@stream(NAME)`, or one stream of a query.
struct Read<'a> {
    stream: &'a Name,
    signal: &'a Signal,
    term: &'a Expr,
}

impl<'a> Reader<'a> {
    pub fn new(request: &'a Request) -> Self {
        let mut reads = Vec::new();
        for condition in request.patterns().flat_map(|pattern| pattern.conditions()) {
            condition.expr.visit(&mut |term| {
                reads.extend(term.own_signals().iter().filter_map(|signal| match &signal.feature {
                    Feature::Stream(stream) => Some(Read { stream, signal, term }),
                    _ => None,
                }));
            });
        }
        Self { name: &request.name, reads }
    }

    /// Whether it reads the matches of a request for which `is_meant` holds.
    pub fn reads_request(&self, schemas: &Schemas, is_meant: impl Fn(&str) -> bool) -> bool {
        let mut producers = self.reads.iter().filter_map(|read| schemas.producer(read.stream));
        producers.any(|producer| matches!(producer, Producer::Request(request, _) if is_meant(&request.name)))
    }

    /// Whether one of its streams could be a service with one of these local names.
    pub fn may_read_service(&self, local_names: &BTreeSet<&str>) -> bool {
        self.reads.iter().any(|read| local_names.contains(&*service_name(read.stream)))
    }

    /// Refuses it if it reads a value that its streams do not have.
    pub fn check(&self, schemas: &Schemas) -> Result<(), Refusal> {
        let refusal = |reason| Refusal { request: self.name.clone(), key: None, reasons: vec![reason] };
        self.missing_value(schemas).map(refusal).map_or(Ok(()), Err)
    }

    fn missing_value(&self, schemas: &Schemas) -> Option<Reason> {
        // A query's `el:value:NAME` may be meant for any of its streams of matches.
        let (mut of_query, mut offered) = (None, BTreeSet::new());
        for read in &self.reads {
            let Some(producer) = schemas.producer(read.stream) else { continue };
            let known = match &producer {
                Producer::Simple(_) => schemas.of(&producer, read.signal).names().cloned().collect(),
                Producer::Complex(pattern) => pattern.values(),
                Producer::Request(request, _) => request.pattern.values(),
            };
            if let Some(value) =
                read.property().filter(|value| !known.iter().any(|one| composed(one) == **value))
            {
                return Some(no_value(read.stream, value, &known));
            }
            if let Some(query) = read.query().filter(|_| !matches!(producer, Producer::Simple(_))) {
                of_query.get_or_insert((read.stream, query));
                offered.extend(known);
            }
        }
        let (stream, query) = of_query?;
        let missing = query.values_read.difference(&offered).next()?;
        Some(no_value(stream, missing, &Vec::from_iter(offered.iter().cloned())))
    }

    /// Why it would stop working, or read something else, if the requests changed from `old` to `new`.
    pub fn conflict_with_requests(&self, old: &Schemas, new: &Schemas) -> Option<String> {
        self.conflict(old, new, |producer| matches!(producer, Producer::Request(..)))
    }

    /// The same for a change to the services. A stream that is gone is no conflict: its reader is `blind`.
    pub fn conflict_with_services(&self, old: &Schemas, new: &Schemas) -> Option<String> {
        self.conflict(old, new, |producer| !matches!(producer, Producer::Request(..)))
    }

    fn conflict(&self, old: &Schemas, new: &Schemas, is_changing: fn(&Producer) -> bool) -> Option<String> {
        self.reads.iter().find_map(|read| {
            let (was, will_be) = (old.producer(read.stream), new.producer(read.stream).filter(is_changing)?);
            if was.as_ref().is_some_and(|was| discriminant(was) != discriminant(&will_be)) {
                return Some(format!("it reads {}, which would become another kind of stream", read.stream));
            }
            let (before, after) = (was.map(|was| old.of(&was, read.signal)), new.of(&will_be, read.signal));
            read.conflict(before.as_ref(), &after, matches!(will_be, Producer::Simple(_)))
        })
    }
}

impl Read<'_> {
    /// None if it takes all that the stream delivers.
    fn property(&self) -> Option<&str> {
        Some(&*self.signal.property).filter(|property| *property != EVERYTHING)
    }

    fn query(&self) -> Option<&Query> {
        if let Expr::Query(query) = self.term { Some(query) } else { None }
    }

    fn conflict(&self, old: Option<&Schema>, new: &Schema, is_simple: bool) -> Option<String> {
        let stream = self.stream;
        for value in self.values(old, new, is_simple) {
            if let Some(change) = new.change_of(value, old) {
                return Some(format!("it reads `{value}` of {stream}, which {change}"));
            }
        }
        match (old.map_or(1, Schema::sources), new.sources()) {
            (1.., 0) => Some(format!("it reads {stream}, which would have no instance")),
            (..=1, count @ 2..) if !is_pooling(self.term) => {
                Some(format!("it reads {stream} as one signal, which would become {count} signals"))
            }
            _ => None,
        }
    }

    /// The names of the values that it depends on.
    fn values<'s>(&'s self, old: Option<&'s Schema>, new: &Schema, is_simple: bool) -> Vec<&'s str> {
        let mut values = Vec::from_iter(self.property());
        let Some(query) = self.query() else { return values };
        if !is_simple {
            let is_meant = old.is_some() || query.signals.len() == 1;
            values.extend(query.values_read.iter().filter(|_| is_meant).map(|value| &**value));
        } else if values.is_empty() {
            // SPARQL has many ways to pick a property. The query may read any that stays, and needs those that it names.
            let words: BTreeSet<&str> =
                query.sparql.split(['"', '\'', '<', '>', ':', '/', '#', ' ', ';', '}']).collect();
            let properties = old.into_iter().flat_map(Schema::names).map(|name| &**name);
            values.extend(properties.filter(|name| new.has(name) || words.contains(name)));
        }
        values
    }
}
