//! The error that applications see. It wraps the core's, which cannot know DataFusion's errors or a statement's text.

use std::fmt;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use lakeshift_core::error as core;
pub use lakeshift_core::error::ErrorClass;
use lakeshift_core::storage::{keep_cause, redact};
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::Location;

/// The result of a lakeshift call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error that prints as `[CLASS] message SQLSTATE: code`.
///
/// Its [`source`](std::error::Error::source) is the failure of the disk, store, database or library behind it. One that
/// quotes a credential is replaced by its text without that.
#[derive(Clone, Debug)]
pub struct Error {
    pub(crate) core: core::Error,
    position: Option<Position>,
}

/// Where in the text of a statement an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At a token.
    At {
        /// Counted from 1.
        line: u64,
        /// In characters, counted from 1.
        column: u64,
    },
    /// The statement ends too early.
    End,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn class(&self) -> ErrorClass {
        self.core.class()
    }

    /// The finer reason that some classes give, such as `TIME_WINDOW_EXCEEDED`.
    pub fn subclass(&self) -> Option<&'static str> {
        self.core.subclass()
    }

    /// The cause and the way out, without the class and the SQLSTATE.
    pub fn message(&self) -> &str {
        self.core.message()
    }

    /// Where the parser stopped, or where the parameter is that the error is about.
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    /// Whether the same call can succeed later with nothing else changed, as after a conflict or a timeout. It is false
    /// for a denied request, and for a commit that may have taken effect.
    pub fn is_retryable(&self) -> bool {
        self.core.is_retryable()
    }

    pub(crate) fn at(self, position: impl Into<Position>) -> Self {
        Self { position: Some(position.into()), ..self }
    }

    /// For an error in another text than the statement's, such as a view's.
    pub(crate) fn without_position(self) -> Self {
        Self { position: None, ..self }
    }

    pub(crate) fn note(self, note: impl fmt::Display) -> Self {
        Self { core: self.core.note(note), ..self }
    }

    pub(crate) fn suggest<T: AsRef<str>>(self, typed: &str, known: impl Iterator<Item = T>) -> Self {
        Self { core: self.core.suggest(typed, known), ..self }
    }

    fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        let mut chain = std::iter::successors(Some(error), |error| error.source());
        chain
            .find_map(|error| error.downcast_ref().cloned())
            .or_else(|| core::Error::within(error).map(Self::from))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.core.source()
    }
}

impl From<Location> for Position {
    fn from(Location { line, column }: Location) -> Self {
        Self::At { line, column }
    }
}

impl From<core::Error> for Error {
    fn from(core: core::Error) -> Self {
        Self { core, position: None }
    }
}

impl From<Error> for core::Error {
    fn from(error: Error) -> Self {
        error.core
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::within(&error).unwrap_or_else(|| core::Error::from(error).into())
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error else {
            return error!(LimitExceeded, "The statement nests too deeply. Use WITH to name its parts.");
        };
        // sqlparser gives the place only at the end of its text.
        let at = |(line, column): (&str, &str)| {
            Some(Position::At { line: line.parse().ok()?, column: column.parse().ok()? })
        };
        let position =
            message.rsplit_once(" at Line: ").and_then(|(_, place)| at(place.split_once(", Column: ")?));
        let position = position.or(message.contains("found: EOF").then_some(Position::End));
        Self { position, ..error!(Syntax, "{message}.") }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(error.into())
    }
}

/// Finds lakeshift's own error inside DataFusion's, or else gives DataFusion's a class.
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::within(&error) {
            return ours;
        }
        let root = error.find_root();
        let class = match root {
            DataFusionError::ResourcesExhausted(step) => {
                let cause = error!(
                    LimitExceeded,
                    "The statement needs more memory than its limit, for a step that cannot use temporary files. Raise \
                     the memory limit, or work on fewer rows at a time. {step}."
                );
                return keep_cause(cause.core, error.into()).into();
            }
            DataFusionError::SQL(cause, _) => return cause.as_ref().clone().into(),
            DataFusionError::Plan(_)
            | DataFusionError::SchemaError(_, _)
            | DataFusionError::Configuration(_) => ErrorClass::InvalidQuery,
            DataFusionError::NotImplemented(_) => ErrorClass::Unsupported,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorClass::Storage,
            _ => ErrorClass::QueryFailed,
        };
        if root.message().starts_with("Physical plan does not support logical expression") {
            let cause = error!(
                Unsupported,
                "lakeshift cannot run a subquery in this place, or one that uses the outer query in this way. Use a join."
            );
            return keep_cause(cause.core, error.into()).into();
        }
        // Our names ignore case, so DataFusion's hint about that would mislead.
        let message = root.message();
        let (message, _) = message.split_once("Column names are case sensitive").unwrap_or((&message, ""));
        keep_cause(class.error(redact(message.trim_end())), error.into()).into()
    }
}

/// Builds an [`Error`] of a class from a format string.
macro_rules! error {
    ($class:ident, $($message:tt)*) => {
        $crate::Error::from($crate::ErrorClass::$class.error(format_args!($($message)*)))
    };
}

/// Returns an [`Error`] of a class from a format string.
macro_rules! bail {
    ($($arguments:tt)*) => {
        return Err($crate::error::error!($($arguments)*).into())
    };
}

pub(crate) use bail;
pub(crate) use error;
