//! Rows as comma-separated values.

use std::io::{self, Write};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use lakeshift::Error;

use super::text;
use crate::cli::Failure;

pub fn write_heading(schema: &Schema, out: &mut impl Write) -> io::Result<()> {
    write_line(schema.fields().iter().map(|field| Some(defuse(field.name().clone()))), out)
}

pub fn write_rows(batch: &RecordBatch, out: &mut impl Write) -> Result<(), Failure> {
    let columns = batch.columns().iter().enumerate().map(|(index, column)| {
        let is_text = matches!(
            column.data_type(),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Dictionary(_, _)
        );
        Ok((column.logical_nulls(), text::column(batch, index)?, is_text))
    });
    let mut columns = columns.collect::<Result<Vec<_>, Error>>()?;
    for row in 0..batch.num_rows() {
        let cells = columns.iter_mut().map(|(nulls, texts, is_text)| {
            let text = nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| std::mem::take(&mut texts[row]))?;
            Some(if *is_text { defuse(text) } else { text })
        });
        write_line(cells, out)?;
    }
    Ok(())
}

/// Null is an empty cell and an empty string is `""`, as in PostgreSQL. Arrow's own writer cannot tell them apart.
fn write_line(cells: impl Iterator<Item = Option<String>>, out: &mut impl Write) -> io::Result<()> {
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
