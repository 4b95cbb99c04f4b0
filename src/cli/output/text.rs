//! Values as text. One that Arrow cannot spell is an error of the statement, where Arrow would print it as the value.

use crate::Error;
use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

pub const SPELLING: FormatOptions<'static> = FormatOptions::new().with_null("NULL").with_display_error(false);

/// The text of each value in the column at `index`.
fn column(batch: &RecordBatch, index: usize) -> Result<Vec<String>, Error> {
    let (values, options) = (batch.column(index), SPELLING);
    let formatter = ArrayFormatter::try_new(values, &options)?;
    let texts = (0..values.len()).map(|row| formatter.value(row).try_to_string());
    texts.collect::<Result<_, _>>().map_err(|_| too_far(batch.schema_ref().field(index).name()))
}

pub fn too_far(column: &str) -> Error {
    Error::from(ArrowError::CastError(format!(
        "The column {column} has a date or a time that is too far away to print. Filter it out, or cast it to a number."
    )))
}

/// The text of each cell, row by row.
pub fn cells(batch: &RecordBatch) -> Result<Vec<Vec<String>>, Error> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for index in 0..batch.num_columns() {
        rows.iter_mut().zip(column(batch, index)?).for_each(|(row, text)| row.push(text));
    }
    Ok(rows)
}

/// For Arrow's own writers, which cannot fail at a value.
pub fn check(batch: &RecordBatch) -> Result<(), Error> {
    let may_hold_times = |index: &usize| {
        let kind = batch.column(*index).data_type();
        kind.is_temporal() || kind.is_nested() || matches!(kind, DataType::Dictionary(_, _))
    };
    (0..batch.num_columns()).filter(may_hold_times).try_for_each(|index| column(batch, index).map(drop))
}
