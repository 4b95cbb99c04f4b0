//! The ways in which a run ends badly, with their messages and exit statuses.

use std::io::{self, Write};

use arrow::error::ArrowError;
use console::Term;

use super::screen;

pub enum Failure {
    Message(String),
    /// The output has told what went wrong already.
    Reported,
    /// Ctrl-C, during work that can be taken up again.
    Interrupted,
    /// Ctrl-C, during work that leaves nothing behind.
    Stopped,
    /// Whoever reads our output has seen enough.
    PipeClosed,
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::PipeClosed
        } else {
            Self::Message(format!("Cannot write the result: {error}."))
        }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, error) => error.into(),
            error => crate::Error::from(error).into(),
        }
    }
}

impl Failure {
    /// For work that has no way to go on after Ctrl-C.
    pub fn for_good(self) -> Self {
        if matches!(self, Self::Interrupted) { Self::Stopped } else { self }
    }

    /// Prints the message, and returns the exit status.
    pub fn report(&self) -> u8 {
        let (message, status) = match self {
            Self::Message(message) => (message.as_str(), 1),
            Self::Reported => return 1,
            Self::Interrupted => {
                ("Interrupted. A clone or a move goes on from here when you run it again.", 130)
            }
            Self::Stopped => ("Interrupted.", 130),
            Self::PipeClosed => return 141,
        };
        let message = match screen::columns(&Term::stderr()) {
            // A message can quote a table's values.
            Some(columns) => screen::fold(&screen::harmless(message), columns),
            None => message.to_owned(),
        };
        _ = writeln!(io::stderr(), "{message}");
        status
    }
}
