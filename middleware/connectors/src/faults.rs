//! Collects the errors of a file that is accepted or rejected as a whole, so that one round of corrections is enough.

use eventloom_model::BadInput;

/// The maximum number of errors reported after the first.
const MOST_TOLD: usize = 50;

#[derive(Default)]
pub(crate) struct Faults {
    told: Vec<BadInput>,
    untold: usize,
}

impl Faults {
    pub fn note(&mut self, outcome: Result<(), BadInput>) {
        match outcome {
            // A fault of the header shows on every row.
            Err(bad) if self.told.iter().any(|told| told.line == bad.line) => {}
            Err(bad) if self.told.len() <= MOST_TOLD => self.told.push(bad),
            Err(_) => self.untold += 1,
            Ok(()) => {}
        }
    }

    /// The first fault, with a line in its cause for each of the others.
    pub fn finish(self) -> Result<(), BadInput> {
        let mut told = self.told.into_iter();
        let Some(mut first) = told.next() else { return Ok(()) };
        first.cause.extend(told.map(|bad| format!("\nline {}: {}", bad.line.unwrap_or(1), bad.cause)));
        first.cause.extend((self.untold > 0).then(|| format!("\nand {} more bad rows", self.untold)));
        Err(first)
    }
}
