//! How a command ends when it cannot do its job.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use eventloom_model::BadInput;
use eventloom_planner::Refusal;

#[derive(Debug)]
pub enum Failure {
    Io(io::Error),
    BadInput(BadInput),
    NoPlan(Vec<Refusal>),
    /// The server found no plan. Holds its message.
    NoPlanOnServer(String),
}

impl Failure {
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::BadInput(error) => Self::BadInput(error.in_file(path.display())),
            other => other,
        }
    }

    pub fn report(self) -> ExitCode {
        let (status, messages) = match self {
            // The reader closed the pipe, as `head` does, which is not an error.
            Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => (0, Vec::new()),
            Self::Io(error) => (1, vec![error.to_string()]),
            Self::BadInput(error) => (2, vec![error.to_string()]),
            Self::NoPlan(refusals) => (3, refusals.iter().map(Refusal::to_string).collect()),
            Self::NoPlanOnServer(refusal) => (3, vec![refusal]),
        };
        messages.iter().for_each(|message| eprintln!("error: {message}"));
        ExitCode::from(status)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<BadInput> for Failure {
    fn from(error: BadInput) -> Self {
        Self::BadInput(error)
    }
}

impl From<eventloom_server::Denied> for Failure {
    fn from(denied: eventloom_server::Denied) -> Self {
        match denied {
            eventloom_server::Denied::Bad(error) => error.into(),
            other => std::io::Error::other(other.to_string()).into(),
        }
    }
}
