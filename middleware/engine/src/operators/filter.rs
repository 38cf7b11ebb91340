//! A `where` clause, over the events chosen for an operator's operands.

use eventloom_model::{Circuit, Code, Expr, Name, Operand, Scalar};

use super::Effort;
use crate::event::Event;

pub(crate) struct Filter {
    code: Code,
    /// For each label in the clause, the operands that bear it, last first.
    bearers: Vec<Vec<usize>>,
}

impl Filter {
    /// If every operand is in every match, only a label's last bearer can give its value.
    pub fn new(expr: &Expr, operands: &[Operand<Circuit>], all_present: bool) -> Self {
        let bears = |port: usize, name: &Name| operands[port].pattern.label() == Some(name);
        let mut bearers = Vec::new();
        let code = Code::compile(expr, &mut |term| {
            let ports = (0..operands.len())
                .rev()
                .filter(|port| matches!(term, Expr::Label(name) if bears(*port, name)));
            bearers.push(ports.take(if all_present { 1 } else { usize::MAX }).collect());
            bearers.len() - 1
        });
        Self { code, bearers }
    }

    /// The search budget for this filter, given the number of operands.
    pub fn effort(&self, operands: usize) -> Effort {
        Effort::new(operands + self.bearers.iter().map(Vec::len).sum::<usize>())
    }

    /// The operands that it reads, sorted.
    pub fn ports(&self) -> Vec<usize> {
        let mut ports = self.bearers.concat();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Whether the filter holds. `chosen` has an entry for each operand.
    pub fn holds(&self, chosen: &[Option<&Event>]) -> bool {
        self.truth(chosen) == Some(true)
    }

    /// Whether it is false whatever is chosen for the operands that are still open.
    pub fn fails(&self, chosen: &[Option<&Event>]) -> bool {
        self.truth(chosen) == Some(false)
    }

    fn truth(&self, chosen: &[Option<&Event>]) -> Option<bool> {
        self.code.truth(&|label: usize| {
            let event = self.bearers[label].iter().find_map(|port| chosen[*port]);
            event.and_then(|event| event.trace.label()).map_or(Scalar::Unknown, Scalar::of)
        })
    }
}
