//! Compares the rows that the two sides do not get from the same file.
//!
//! All are sorted by the digest of their key and then of their values, which may spill to disk. Equal rows are then
//! neighbours and cancel out, and so are the two images of an update.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use super::Sides;
use super::canonical::digests;
use super::columns::Alignment;
use super::files::Files;
use super::parallel::read_in_parallel;
use crate::delta::data::change_feed::{DELETE, INSERT, POSTIMAGE, PREIMAGE, change_type_field};
use crate::delta::schema::reshape::{Matching, reshape};
use crate::delta::{Add, DataFile, Log, Output, Snapshot, TableSchema};
use crate::error::{Result, bail, error};
use crate::operations::{RowStream, Sorter};
use crate::storage::CONCURRENCY;

const BATCH_SIZE: usize = 8192;

/// A row's place in the order is the digest of its key, that of its values, and its side.
const KEY: usize = 16;
const VALUES: usize = 32;

/// What is left to read of two tables. Making it opens no data file.
#[derive(Debug)]
pub struct RowDiff {
    logs: Sides<Log>,
    schemas: Sides<TableSchema>,
    common: SchemaRef,
    parts: Vec<Part>,
    keys: Vec<usize>,
}

#[derive(Debug)]
struct Part {
    side: usize,
    add: Add,
    /// Unless it is all of the file's live rows.
    rows: Option<RoaringTreemap>,
}

impl RowDiff {
    pub(super) async fn new(
        sides: Sides<&Snapshot>,
        alignment: Alignment,
        files: Files,
        keys: &[String],
    ) -> Result<Arc<Self>> {
        let (Alignment { schemas, common, reads_alike, clash, changes: _ }, Files { own, shared }) =
            (alignment, files);
        if let Some(clash) = clash {
            bail!(
                Unsupported,
                "The rows cannot be compared, since {clash}. Cast it in a query with EXCEPT ALL."
            );
        }
        let position = |key: &String| {
            let unknown = || {
                error!(
                    InvalidArgument,
                    "The key {key} is no column of the second table. DESCRIBE lists those."
                )
            };
            schemas[1].position(key).ok_or_else(unknown)
        };
        let (keys, logs) =
            (keys.iter().map(position).collect::<Result<_>>()?, sides.map(|side| side.log.clone()));
        let whole = |side, add| Part { side, add, rows: None };
        let own = own
            .into_iter()
            .enumerate()
            .flat_map(|(side, adds)| adds.into_iter().map(move |add| whole(side, add)));
        let mut parts = Vec::from_iter(own);
        if reads_alike {
            let between = stream::iter(shared).map(|file| between_vectors(&logs, file)).buffered(CONCURRENCY);
            parts.extend(between.try_concat().await?);
        } else {
            parts.extend(shared.into_iter().flat_map(|[old, new]| [whole(0, old), whole(1, new)]));
        }
        Ok(Self { logs, schemas, common, parts, keys }.into())
    }

    /// The new side's columns, and `_change_type`.
    pub fn schema(&self) -> SchemaRef {
        self.schema_with(change_type_field())
    }

    /// The number of data files that reading opens.
    pub fn files(&self) -> usize {
        self.parts.len()
    }

    pub fn read(self: Arc<Self>, sort: Sorter) -> Result<RowStream> {
        let (schema, ordered) =
            (self.schema(), self.schema_with(Field::new("lakeshift order", DataType::Binary, false).into()));
        // Then no row has anything to cancel or to update.
        if self.parts.iter().all(|part| part.side == self.parts[0].side) {
            let labelled = self.batches(move |side, mut columns| {
                columns.push(Arc::new(StringArray::new_repeated([DELETE, INSERT][side], columns[0].len())));
                Ok(RecordBatch::try_new(schema.clone(), columns)?)
            });
            return Ok(labelled);
        }
        let (keys, with_order) = (self.keys.clone(), ordered.clone());
        let unsorted = self.batches(move |side, mut columns| {
            columns.push(order(&columns, &keys, side)?);
            Ok(RecordBatch::try_new(with_order.clone(), columns)?)
        });
        let mut sieve = Sieve::default();
        let sorted = sort(ordered, unsorted)?.map_ok(Some).chain(stream::iter([Ok(None)]));
        Ok(sorted
            .map_ok(move |batch| stream::iter(spell_out(sieve.pass(batch), schema.clone())))
            .try_flatten()
            .boxed())
    }

    fn schema_with(&self, last: FieldRef) -> SchemaRef {
        Arc::new(Schema::new([&self.common.fields()[..], &[last]].concat()))
    }

    /// What `finish` makes of each batch's side and columns.
    fn batches(
        self: Arc<Self>,
        finish: impl Fn(usize, Vec<ArrayRef>) -> Result<RecordBatch> + Clone + Send + 'static,
    ) -> RowStream {
        read_in_parallel((0..self.parts.len()).map(move |index| {
            let (diff, finish) = (self.clone(), finish.clone());
            let open = async move {
                let Part { side, add, rows } = &diff.parts[index];
                let (side, schema) = (*side, &diff.schemas[*side]);
                let mut file = DataFile::open(&diff.logs[side], add, schema.mapping).await?;
                if let Some(rows) = rows {
                    file = file.only(rows);
                }
                let batches =
                    file.read_all(&Vec::from_iter(schema.columns.iter().cloned().map(Output::Column)))?;
                Ok::<_, crate::error::Error>(batches.map(move |batch| {
                    let padded = diff.schemas[side].padded(batch?.columns())?;
                    let widened = padded
                        .iter()
                        .zip(diff.common.fields())
                        .map(|(values, common)| reshape(values, common.data_type(), Matching::Position));
                    finish(side, widened.collect::<Result<_, _>>()?)
                }))
            };
            stream::once(open).try_flatten().boxed()
        }))
    }
}

/// The rows of a shared file that one side has deleted and the other has not.
async fn between_vectors(logs: &Sides<Log>, file: Sides<Add>) -> Result<Vec<Part>> {
    let deleted = [file[0].deleted_rows(&logs[0]).await?, file[1].deleted_rows(&logs[1]).await?];
    let part = |(side, add): (usize, Add)| {
        let rows = &deleted[1 - side] - &deleted[side];
        (!rows.is_empty()).then_some(Part { side, add, rows: Some(rows) })
    };
    Ok(file.into_iter().enumerate().filter_map(part).collect())
}

fn order(columns: &[ArrayRef], keys: &[usize], side: usize) -> Result<ArrayRef> {
    let values = digests(columns)?;
    let keys = match keys {
        [] => values.clone(),
        keys => digests(&Vec::from_iter(keys.iter().map(|key| columns[*key].clone())))?,
    };
    let place =
        |(key, values): (u128, u128)| [&key.to_be_bytes()[..], &values.to_be_bytes(), &[side as u8]].concat();
    Ok(Arc::new(BinaryArray::from_iter_values(keys.into_iter().zip(values).map(place))))
}

/// Equal rows, of which `batch` has one at `index`.
#[derive(Clone)]
struct Run {
    batch: Arc<RecordBatch>,
    index: usize,
    order: [u8; VALUES],
    /// How many more of them the new side has.
    surplus: i64,
}

/// Takes sorted rows, and keeps no more than three of them from one batch to the next.
#[derive(Default)]
struct Sieve {
    run: Option<Run>,
    /// What is left so far of the rows with the present key, if that may yet be an update.
    held: Vec<Run>,
    /// Whether the present key is known to be no update's.
    is_ambiguous: bool,
    passed: Vec<(Run, &'static str)>,
}

impl Sieve {
    /// `None` is the end of the rows.
    fn pass(&mut self, batch: Option<RecordBatch>) -> Vec<(Run, &'static str)> {
        let Some(batch) = batch.map(Arc::new) else {
            self.end_run(None);
            return std::mem::take(&mut self.passed);
        };
        for (index, place) in
            batch.column(batch.num_columns() - 1).as_binary::<i32>().iter().flatten().enumerate()
        {
            let (order, surplus) =
                (std::array::from_fn(|byte| place[byte]), if place[VALUES] == 0 { -1 } else { 1 });
            match &mut self.run {
                Some(run) if run.order == order => run.surplus += surplus,
                _ => self.end_run(Some(Run { batch: batch.clone(), index, order, surplus })),
            }
        }
        std::mem::take(&mut self.passed)
    }

    fn end_run(&mut self, next: Option<Run>) {
        let Some(run) = std::mem::replace(&mut self.run, next) else { return };
        let ends_key = self.run.as_ref().is_none_or(|next| next.order[..KEY] != run.order[..KEY]);
        self.held.extend((run.surplus != 0).then_some(run));
        self.is_ambiguous |= self.held.len() > 2;
        if !ends_key && !self.is_ambiguous {
            return;
        }
        self.held.sort_by_key(|run| run.surplus);
        let is_update = !self.is_ambiguous && self.held.iter().map(|run| run.surplus).eq([-1, 1]);
        let kinds = if is_update { [PREIMAGE, POSTIMAGE] } else { [DELETE, INSERT] };
        self.passed.extend(self.held.drain(..).map(|run| {
            let kind = kinds[usize::from(run.surplus > 0)];
            (run, kind)
        }));
        self.is_ambiguous &= !ends_key;
    }
}

/// A row for each of a run's surplus, which may be millions.
fn spell_out(runs: Vec<(Run, &'static str)>, schema: SchemaRef) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rows = runs.into_iter().flat_map(|(run, kind)| {
        let count = run.surplus.unsigned_abs() as usize;
        std::iter::repeat_n((run.batch, run.index, kind), count)
    });
    std::iter::from_fn(move || {
        let (mut batches, mut places, mut kinds) = (Vec::<Arc<RecordBatch>>::new(), Vec::new(), Vec::new());
        for (batch, index, kind) in rows.by_ref().take(BATCH_SIZE) {
            let known = batches.iter().rposition(|known| Arc::ptr_eq(known, &batch));
            places.push((known.unwrap_or(batches.len()), index));
            batches.extend(known.is_none().then_some(batch));
            kinds.push(kind);
        }
        (!kinds.is_empty()).then(|| {
            let column = |index| {
                interleave(&Vec::from_iter(batches.iter().map(|batch| batch.column(index).as_ref())), &places)
            };
            let mut columns = (0..schema.fields().len() - 1).map(column).collect::<Result<Vec<_>, _>>()?;
            columns.push(Arc::new(StringArray::from(kinds)));
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        })
    })
}
