//! Values as text. One that Arrow cannot spell is an error of the statement, where Arrow would print it as the value.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeshift::Error;

pub const SPELLING: FormatOptions<'static> = FormatOptions::new().with_null("NULL").with_display_error(false);

/// The text of each value in a column.
pub fn column(column: &dyn Array) -> Result<Vec<String>, Error> {
    let options = SPELLING;
    let formatter = ArrayFormatter::try_new(column, &options)?;
    Ok((0..column.len()).map(|row| formatter.value(row).try_to_string()).collect::<Result<_, _>>()?)
}

/// The text of each cell, row by row.
pub fn cells(batch: &RecordBatch) -> Result<Vec<Vec<String>>, Error> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for values in batch.columns() {
        rows.iter_mut().zip(column(values)?).for_each(|(row, text)| row.push(text));
    }
    Ok(rows)
}

/// For Arrow's own writers, which cannot fail at a value. Only a date or a time can be beyond spelling.
pub fn check(batch: &RecordBatch) -> Result<(), Error> {
    let can_fail = |values: &&dyn Array| {
        let kind = values.data_type();
        kind.is_temporal() || kind.is_nested() || matches!(kind, arrow::datatypes::DataType::Dictionary(_, _))
    };
    batch.columns().iter().map(AsRef::as_ref).filter(can_fail).try_for_each(|values| column(values).map(drop))
}
