//! Measures the recall of `--prefilter sampled`, against a second node that replays the same input losslessly.

use eventloom_runtime::{Node, Output};

pub struct Recall {
    pub node: Node,
    expected: u64,
}

impl Recall {
    pub fn new(node: Node) -> Self {
        Self { node, expected: 0 }
    }

    pub fn take(&mut self) {
        let outputs = std::iter::from_fn(|| self.node.poll_output());
        self.expected += outputs.filter(|output| matches!(output, Output::Match(_))).count() as u64;
        while self.node.poll_alarm().is_some() {}
    }

    /// How many matches there are to find.
    pub fn expected(mut self) -> u64 {
        self.take();
        self.expected
    }
}
