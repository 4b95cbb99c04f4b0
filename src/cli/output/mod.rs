//! Prints a statement's result.

mod batches;
mod csv;
mod json;
mod local_times;
mod table;
mod text;

use std::io::{self, BufWriter, Write};

use crate::TimeZone;
use datafusion::prelude::DataFrame;

use self::batches::Batches;
pub use self::local_times::spell as with_local_times;
pub use self::table::Expanded;
pub use self::text::cells;
use super::Failure;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    Table,
    /// A heading line, then one line for each row
    Csv,
    /// One line for each statement: an array of row objects
    Json,
}

pub async fn print(
    frame: DataFrame,
    zone: TimeZone,
    format: Format,
    expanded: Expanded,
) -> Result<(), Failure> {
    let schema = frame.schema().inner().clone();
    let mut batches = Batches::of(frame, zone).await?;
    // Nothing is printed until the first rows are there, so most errors leave no half of a result.
    batches.look_ahead(1).await?.iter().try_for_each(text::check)?;
    let mut out = BufWriter::new(io::stdout());
    match format {
        Format::Json => json::write(batches, &mut out).await?,
        _ if schema.fields().is_empty() => {}
        Format::Csv => csv::write(&schema, batches, &mut out).await?,
        Format::Table => table::write(&schema, batches, expanded, &mut out).await?,
    }
    Ok(out.flush()?)
}
