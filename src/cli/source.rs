//! A script, and where each of its lines came from, so that an error can say where it is.

use crate::{Error, Parameters, Position, Script};

use super::{Failure, caret};

pub struct Source {
    pub text: String,
    /// None for text from a flag or the prompt.
    pub origin: Option<Origin>,
}

#[derive(Clone)]
pub struct Origin {
    pub file: String,
    /// The line in the file of each of the first lines of the text. The others follow on from the last of these.
    pub lines: Vec<usize>,
    /// For a notebook whose editor does not show the file's lines.
    pub cell: Option<usize>,
}

/// A statement of a [`Source`], from its first word on.
pub struct Statement<'a> {
    pub sql: &'a str,
    origin: Option<&'a Origin>,
    /// How many lines of the source, and characters of its own first line, come before it.
    before: (usize, usize),
}

impl Origin {
    pub fn at_line(file: &str, line: usize) -> Self {
        Self { file: file.to_owned(), lines: vec![line], cell: None }
    }

    /// `index` counts the lines of the text from 0.
    pub fn line(&self, index: usize) -> usize {
        let listed = index.min(self.lines.len().saturating_sub(1));
        self.lines.get(listed).unwrap_or(&1) + index - listed
    }
}

impl Source {
    pub fn typed(text: &str) -> Self {
        Self { text: text.to_owned(), origin: None }
    }

    pub fn statements(&self) -> impl Iterator<Item = Statement<'_>> {
        let (mut counted, mut before) = (0, (0, 0));
        let statements: Vec<_> = Script::split(&self.text).all().map(Script::code).collect();
        statements.into_iter().map(move |sql| {
            let start = sql.as_ptr().addr() - self.text.as_ptr().addr();
            for c in self.text[counted..start].chars() {
                before = if c == '\n' { (before.0 + 1, 0) } else { (before.0, before.1 + 1) };
            }
            counted = start;
            Statement { sql, origin: self.origin.as_ref(), before }
        })
    }

    /// Finds a value that is missing or does not fit, before any statement has changed something.
    pub fn check(&self, parameters: &Parameters) -> Result<(), Failure> {
        self.statements().try_for_each(|statement| match parameters.bind_with_variables(statement.sql) {
            Ok(_) => Ok(()),
            Err(error) => Err(statement.explain(&error, statement.sql)),
        })
    }
}

impl Statement<'_> {
    /// `sql` is the text that the error is about, which has the statement's lines.
    pub fn explain(&self, error: &Error, sql: &str) -> Failure {
        let message = caret::explain(error, sql);
        match (error.position(), self.origin) {
            (Some(Position::At { line, column }), Some(origin)) => {
                let index = (line as usize).saturating_sub(1);
                let indent = if index == 0 { self.before.1 as u64 } else { 0 };
                let in_file =
                    format!("Line: {}, Column: {}", origin.line(self.before.0 + index), column + indent);
                self.at_line(index, message.replacen(&format!("Line: {line}, Column: {column}"), &in_file, 1))
            }
            (Some(Position::End), _) => self.at_line(sql.matches('\n').count(), message),
            _ => self.at_line(0, message),
        }
    }

    /// For a failure that has no place inside the statement.
    pub fn locate(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Message(message) => self.at_line(0, message),
            other => other,
        }
    }

    fn at_line(&self, index: usize, message: String) -> Failure {
        let Some(origin) = self.origin else { return Failure::Message(message) };
        let cell = origin.cell.map(|number| format!("cell {number}: ")).unwrap_or_default();
        Failure::Message(format!("{}:{}: {cell}{message}", origin.file, origin.line(self.before.0 + index)))
    }
}
