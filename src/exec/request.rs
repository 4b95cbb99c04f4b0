//! A planned statement is a request: plain data that can be printed and compared, and later carried out.

use std::any::Any;
use std::fmt::Debug;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use lakeshift_core::error as core;
use lakeshift_core::operations::RowStream;

use super::result::{Columns, batch, schema};
use super::scope::Scope;
use crate::error::{ErrorClass, Result};

pub(crate) trait Request: Comparable + Debug + Send + Sync {
    /// What `EXPLAIN` prints: the name of the node, and its details.
    fn describe(&self) -> (&'static str, String);

    /// `input` has the rows of the statement's query, if it has one.
    fn work<'a>(&'a self, scope: &'a Scope, input: RowStream) -> Work<'a>;

    /// Whether the session's list of tables is still good afterwards.
    fn keeps_names(&self) -> bool {
        false
    }
}

pub(crate) trait Comparable: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> Comparable for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// The columns of a result, and the future that gives its rows. Nothing happens until that is polled.
pub(crate) struct Work<'a> {
    pub(super) columns: SchemaRef,
    /// With the rows comes a summary of the failures among them.
    pub(super) run: BoxFuture<'a, Result<(RecordBatch, Option<String>)>>,
}

impl<'a> Work<'a> {
    pub fn rows<R: Columns + 'a>(rows: impl Future<Output = Result<Vec<R>>> + Send + 'a) -> Self {
        Self::listing_failures("", |_| false, rows)
    }

    pub fn row<R: Columns + 'a>(row: impl Future<Output = Result<R>> + Send + 'a) -> Self {
        Self::rows(row.map_ok(|row| vec![row]))
    }

    /// For a statement with no result.
    pub fn done(work: impl Future<Output = core::Result<()>> + Send + 'a) -> Self {
        Self::allowing(false, &[], work)
    }

    /// The same, where `IF [NOT] EXISTS`, if the statement has that `clause`, allows for these errors.
    pub fn allowing(
        clause: bool,
        classes: &'a [ErrorClass],
        work: impl Future<Output = core::Result<()>> + Send + 'a,
    ) -> Self {
        Self::rows(work.map(move |outcome| match outcome {
            Err(error) if !(clause && classes.contains(&error.class())) => Err(error.into()),
            _ => Ok(Vec::<()>::new()),
        }))
    }

    /// For a statement that reports failures as rows. `what` names them, as in "Files with a fault".
    pub fn listing_failures<R: Columns + 'a>(
        what: &'static str,
        fails: fn(&R) -> bool,
        rows: impl Future<Output = Result<Vec<R>>> + Send + 'a,
    ) -> Self {
        let run = rows.map(move |rows| {
            let count = rows.iter().flatten().filter(|row| fails(row)).count();
            Ok((batch(rows?)?, (count > 0).then(|| format!("{what}: {count}. The rows say why."))))
        });
        Self { columns: schema::<R>(), run: run.boxed() }
    }
}

/// A statement whose rows are known once it is planned, as those of `SHOW TABLES` are.
#[derive(Debug, PartialEq)]
pub(crate) struct Answer {
    pub name: &'static str,
    pub subject: String,
    pub rows: RecordBatch,
    pub keeps_names: bool,
}

impl Request for Answer {
    fn describe(&self) -> (&'static str, String) {
        (self.name, self.subject.clone())
    }

    fn work<'a>(&'a self, _: &'a Scope, _: RowStream) -> Work<'a> {
        Work { columns: self.rows.schema(), run: async { Ok((self.rows.clone(), None)) }.boxed() }
    }

    fn keeps_names(&self) -> bool {
        self.keeps_names
    }
}
