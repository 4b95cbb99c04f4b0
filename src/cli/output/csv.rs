//! Rows as comma-separated values.

use std::io::{self, Write};

use arrow::array::Array;
use arrow::datatypes::{DataType, Schema};

use super::{Batches, text};
use crate::cli::Failure;

pub async fn write(schema: &Schema, mut batches: Batches, out: &mut impl Write) -> Result<(), Failure> {
    write_line(schema.fields().iter().map(|field| Some(defuse(field.name().clone()))), out)?;
    while let Some(batch) = batches.next().await? {
        let nulls: Vec<_> = batch.columns().iter().map(Array::logical_nulls).collect();
        for (row, texts) in text::cells(&batch)?.into_iter().enumerate() {
            let cells = texts.into_iter().zip(batch.columns()).zip(&nulls).map(|((text, column), nulls)| {
                let is_text =
                    column.data_type().is_string() || matches!(column.data_type(), DataType::Dictionary(..));
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                is_valid.then(|| if is_text { defuse(text) } else { text })
            });
            write_line(cells, out)?;
        }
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
