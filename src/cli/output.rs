//! Prints a statement's result.

use std::io::{self, BufWriter, Write};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_options;
use futures::TryStreamExt;
use lakeshift::Error;
use lakeshift::datafusion::prelude::DataFrame;

use super::{Failure, json};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    Table,
    /// A heading line, then one line for each row
    Csv,
    /// One line for each statement: an array of row objects
    Json,
}

pub async fn print(frame: DataFrame, format: Format) -> Result<(), Failure> {
    let schema = frame.schema().inner().clone();
    let mut batches = frame.execute_stream().await.map_err(Error::from)?.map_err(Error::from);
    // Nothing is printed until the first rows are there, so most errors leave no half of a result.
    let mut next = batches.try_next().await?;
    let mut out = BufWriter::new(io::stdout());
    match format {
        Format::Json => {
            let mut rows = json::Rows::start(&schema, &mut out)?;
            while let Some(batch) = next {
                rows.write(&batch, &mut out)?;
                next = batches.try_next().await?;
            }
            writeln!(out, "]")?;
        }
        _ if schema.fields().is_empty() => {}
        Format::Csv => {
            write_csv_line(schema.fields().iter().map(|field| Some(defuse(field.name().clone()))), &mut out)?;
            while let Some(batch) = next {
                write_csv_rows(&batch, &mut out)?;
                next = batches.try_next().await?;
            }
        }
        Format::Table => {
            let mut all = vec![next.unwrap_or_else(|| RecordBatch::new_empty(Schema::clone(&schema).into()))];
            all.extend(batches.try_collect::<Vec<_>>().await?);
            let table = pretty_format_batches_with_options(&all, &FormatOptions::new().with_null("NULL"))
                .map_err(Error::from)?;
            // A value must not be able to steer the terminal.
            writeln!(
                out,
                "{}",
                table.to_string().replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
            )?;
        }
    }
    Ok(out.flush()?)
}

fn write_csv_rows(batch: &RecordBatch, out: &mut impl Write) -> Result<(), Failure> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|column| {
        let is_text = matches!(
            column.data_type(),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Dictionary(_, _)
        );
        Ok((column.logical_nulls(), ArrayFormatter::try_new(column, &options)?, is_text))
    });
    let columns = columns.collect::<Result<Vec<_>, Error>>()?;
    for row in 0..batch.num_rows() {
        let cells = columns.iter().map(|(nulls, formatter, is_text)| {
            let text = nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| formatter.value(row).to_string())?;
            Some(if *is_text { defuse(text) } else { text })
        });
        write_csv_line(cells, out)?;
    }
    Ok(())
}

/// Null is an empty cell and an empty string is `""`, as in PostgreSQL. Arrow's own writer cannot tell them apart.
fn write_csv_line(cells: impl Iterator<Item = Option<String>>, out: &mut impl Write) -> io::Result<()> {
    let cells = cells.map(|cell| match cell {
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        cell => cell.unwrap_or_default(),
    });
    writeln!(out, "{}", cells.collect::<Vec<_>>().join(","))
}

/// Keeps a spreadsheet from running text as a formula.
fn defuse(text: String) -> String {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number { format!("'{text}") } else { text }
}
