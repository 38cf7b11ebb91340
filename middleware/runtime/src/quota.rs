//! How much a node runs at once. Memory and planning time go by the signals that instances read.

use eventloom_model::{BadInput, Clear, Request};

use crate::node::Node;

const MOST_REQUESTS: usize = 100_000;
/// In all instances of one request, and in those of all requests.
const MOST_SIGNALS_EACH: usize = 250_000;
const MOST_SIGNALS: usize = 1_000_000;

impl Node {
    /// Ask before drafting a request: one that is too large would hold the node while it is planned.
    pub fn check_quota(&self, request: &Request) -> Result<(), BadInput> {
        let name = &request.name;
        if !self.requests.contains_key(name) && self.requests.len() >= MOST_REQUESTS {
            let remedy = "stop some, or let `for each` stand for those that are alike";
            return Err(BadInput::new(format!("{MOST_REQUESTS} requests are running already"), remedy));
        }
        let instances = self.catalog.instances(request).len().max(1);
        let signals = self.breadth(request).saturating_mul(instances);
        if signals > MOST_SIGNALS_EACH {
            let cause = format!(
                "\"{name}\" would read {signals} signals, with its instances, sets and repeats written out, \
                 and the limit is {MOST_SIGNALS_EACH}"
            );
            return Err(BadInput::new(cause, "select fewer features, or shorten the pattern"));
        }
        let freed: usize =
            self.instances_serving(name).map(|id| self.instances[id].plan.brief.breadth()).sum();
        if signals > freed && self.signals + (signals - freed) > MOST_SIGNALS {
            let cause = format!("with \"{name}\", the requests would read more than {MOST_SIGNALS} signals");
            return Err(BadInput::new(cause, "stop some, or run it on another server"));
        }
        Ok(())
    }

    /// How many instances a request may come to have, as features are registered.
    pub(crate) fn most_instances(&self, request: &Request) -> usize {
        match request.each {
            Some(_) => (MOST_SIGNALS_EACH / self.breadth(request).max(1)).max(1),
            None => 1,
        }
    }

    pub(crate) fn report_over_quota(&mut self, request: &Request, left_out: usize) {
        let detail = format!(
            "nothing is detected at {left_out} of its features, as one request reads at most \
             {MOST_SIGNALS_EACH} signals. Split it by class or by area."
        );
        self.notify(crate::NoticeKind::NoInstance, request.name.clone(), detail);
    }

    fn breadth(&self, request: &Request) -> usize {
        let clearing = match &request.clear {
            Some(Clear::When(pattern)) => self.catalog.breadth(pattern),
            _ => 0,
        };
        self.catalog.breadth(&request.pattern).saturating_add(clearing)
    }
}
