//! Rows for people: a grid, or one record after another where a grid would not fit.

use std::borrow::Cow;
use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::util::pretty::pretty_format_batches_with_options;
use console::Term;

use super::Batches;
use super::text::{self, SPELLING, cells};
use crate::cli::{Failure, screen};

/// The rows that decide how wide the columns are. Only they are held in memory.
const MEASURED_ROWS: usize = 10_000;

/// Whether rows are shown as records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expanded {
    On,
    Off,
    /// Only if the grid is wider than the terminal.
    Auto,
}

pub async fn write(
    schema: &SchemaRef,
    mut batches: Batches,
    expanded: Expanded,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let columns = screen::columns(&Term::stdout());
    if expanded != Expanded::On {
        let empty = [RecordBatch::new_empty(schema.clone())];
        let first = batches.look_ahead(MEASURED_ROWS).await?;
        let first = if first.is_empty() { &empty[..] } else { first };
        first.iter().try_for_each(text::check)?;
        let grid = pretty_format_batches_with_options(first, &SPELLING)?.to_string();
        let (top, border) = grid.rsplit_once('\n').unwrap_or_default();
        if expanded == Expanded::Off || columns.is_none_or(|columns| border.len() <= columns) {
            writeln!(out, "{}", screen::harmless(top))?;
            batches.skip_ahead();
            return finish_grid(border, batches, out).await;
        }
    }
    write_records(schema, batches, columns.unwrap_or(screen::USUAL_COLUMNS), out).await
}

/// Goes on with the widths that `border` shows. A longer value pushes its line out, and is never cut.
async fn finish_grid(border: &str, mut batches: Batches, out: &mut impl Write) -> Result<(), Failure> {
    let widths: Vec<_> =
        border.trim_matches('+').split('+').map(|dashes| dashes.len().saturating_sub(2)).collect();
    while let Some(batch) = batches.next().await? {
        for row in cells(&batch)? {
            let row: Vec<_> = row.iter().map(|cell| screen::harmless(cell)).collect();
            let row: Vec<Vec<_>> = row.iter().map(|cell| cell.split('\n').collect()).collect();
            for line in 0..row.iter().map(Vec::len).max().unwrap_or(0) {
                for (cell, width) in row.iter().zip(&widths) {
                    write!(out, "| {} ", screen::pad(cell.get(line).unwrap_or(&""), *width))?;
                }
                writeln!(out, "|")?;
            }
        }
    }
    Ok(writeln!(out, "{border}")?)
}

async fn write_records(
    schema: &SchemaRef,
    mut batches: Batches,
    columns: usize,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let names: Vec<_> = schema.fields().iter().map(|field| measurable(field.name())).collect();
    let name_room = names.iter().map(|name| screen::width(name)).max().unwrap_or(0).min(columns / 2);
    let value_room = columns.saturating_sub(name_room + " | ".len());
    let mut count = 0_u64;
    while let Some(batch) = batches.next().await? {
        for row in cells(&batch)? {
            count += 1;
            let title = format!("-[ RECORD {count} ]");
            writeln!(out, "{title}{}", "-".repeat(columns.saturating_sub(title.len())))?;
            for (name, cell) in names.iter().zip(&row) {
                let value = measurable(cell);
                let (name, value) = (screen::wrap(name, name_room), screen::wrap(&value, value_room));
                for line in 0..name.len().max(value.len()) {
                    let name = screen::pad(name.get(line).unwrap_or(&Cow::Borrowed("")), name_room);
                    writeln!(out, "{name} | {}", value.get(line).unwrap_or(&Cow::Borrowed("")))?;
                }
            }
        }
    }
    if count == 0 {
        writeln!(out, "(no rows)")?;
    }
    Ok(())
}

/// How wide a tab is depends on where it stands.
fn measurable(text: &str) -> String {
    screen::harmless(text).replace('\t', "    ")
}
