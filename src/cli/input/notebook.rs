//! The SQL cells of an exported notebook: Databricks' source format, or Jupyter's `.ipynb`.
//!
//! Each cell stays a script of its own. Joined, one that ends in a comment or an open string would swallow the next.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cli::Failure;
use crate::cli::source::{Origin, Source};

/// How a source export writes a comment, and the language of its cells.
const SOURCE_FORMATS: [(&str, &str); 3] = [("--", "sql"), ("#", "Python or R"), ("//", "Scala")];

struct Cell {
    /// Its SQL, nothing if it is prose, or why it cannot be run.
    sql: Result<Option<String>, String>,
    /// The line in the file of each of its lines.
    lines: Vec<usize>,
}

/// The first line that is not blank is enough to tell.
pub fn is_export(text: &str) -> bool {
    text.trim_start().starts_with('{') || source_format(text).is_some()
}

pub fn scripts(text: &str, file: &str) -> Result<Vec<Source>, Failure> {
    let format = source_format(text);
    let cells = match format {
        Some((comment, language)) => source_cells(text, comment, language),
        None => jupyter_cells(text).map_err(|cause| {
            let advice = "Export the notebook again";
            Failure::Message(format!(
                "Cannot read {file}: it starts like a Jupyter notebook, but {cause}. {advice}."
            ))
        })?,
    };
    let scripts = cells.into_iter().zip(1_usize..).filter_map(|(Cell { sql, lines }, number)| {
        let origin = Origin { file: file.to_owned(), lines, cell: format.is_none().then_some(number) };
        let advice = "and only SQL can be run. Remove the cell, or rewrite it in SQL";
        match sql {
            Ok(sql) => sql.map(|text| Ok(Source { text, origin: Some(origin) })),
            Err(reason) => Some(Err(Failure::Message(format!(
                "{file}:{}: cell {number} {reason}, {advice}.",
                origin.line(0)
            )))),
        }
    });
    scripts.collect()
}

fn source_format(text: &str) -> Option<(&'static str, &'static str)> {
    let first = text.trim_start().lines().next()?.trim_end();
    SOURCE_FORMATS
        .into_iter()
        .find(|(comment, _)| first.strip_prefix(*comment) == Some(" Databricks notebook source"))
}

fn source_cells(text: &str, comment: &str, language: &str) -> Vec<Cell> {
    let [separator, title, magic] =
        ["COMMAND ----------", "DBTITLE ", "MAGIC"].map(|word| format!("{comment} {word}"));
    let is_blank = |(line, _): &(&str, usize)| line.trim().is_empty();
    let lines = text.lines().zip(1..).skip_while(is_blank).skip(1);
    let lines: Vec<_> = lines.filter(|(line, _)| !line.starts_with(&title)).collect();
    let cells = lines.split(|(line, _)| line.trim_end() == separator).map(|lines| {
        let (texts, lines): (Vec<_>, Vec<_>) = lines.iter().copied().skip_while(is_blank).unzip();
        if !texts.iter().any(|line| uncomment(line, &magic).is_some()) {
            return Cell { sql: sql(&texts.join("\n"), language), lines };
        }
        let plain = texts.iter().map(|line| uncomment(line, &magic).or(line.trim().is_empty().then_some("")));
        let sql = match plain.collect::<Option<Vec<_>>>() {
            Some(plain) => sql(&plain.join("\n"), "a language that it does not name"),
            None => Err(format!("mixes {magic} lines with others")),
        };
        Cell { sql, lines }
    });
    cells.collect()
}

/// A cell that is not in the notebook's language is exported with `mark` before each line.
fn uncomment<'a>(line: &'a str, mark: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(mark)?;
    rest.strip_prefix(' ').or(rest.is_empty().then_some(rest))
}

#[derive(Deserialize)]
struct Jupyter<'a> {
    #[serde(borrow)]
    cells: Vec<JupyterCell<'a>>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct JupyterCell<'a> {
    cell_type: Option<String>,
    /// A string or a list of them, left as a slice of the file to tell where it is.
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(default)]
    metadata: Value,
}

fn jupyter_cells(text: &str) -> Result<Vec<Cell>, String> {
    let notebook: Jupyter<'_> =
        serde_json::from_str(text).map_err(|error| format!("is not one ({error})"))?;
    let language =
        ["/application~1vnd.databricks.v1+notebook/language", "/kernelspec/language", "/language_info/name"];
    let language = language.into_iter().find_map(|path| notebook.metadata.pointer(path)?.as_str());
    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| text.as_ptr().addr() + at).collect();
    let cells = notebook.cells.iter().zip(1_usize..).map(|(cell, number)| {
        let (mut source, mut lines) = (String::new(), Vec::new());
        if matches!(cell.cell_type.as_deref(), Some("markdown" | "raw")) {
            return Ok(Cell { sql: Ok(None), lines });
        }
        let no_text = || format!("cell {number} has no text");
        let whole = cell.source.ok_or_else(no_text)?;
        for piece in serde_json::from_str::<Vec<&RawValue>>(whole.get()).unwrap_or(vec![whole]) {
            let line = 1 + line_ends.partition_point(|end| *end < piece.get().as_ptr().addr());
            let piece =
                super::unify_line_ends(&serde_json::from_str::<String>(piece.get()).map_err(|_| no_text())?);
            let goes_on = !source.is_empty() && !source.ends_with('\n');
            lines.extend(piece.lines().skip(usize::from(goes_on)).map(|_| line));
            source.push_str(&piece);
        }
        let language = cell.metadata["vscode"]["languageId"].as_str().or(language).unwrap_or("Python");
        Ok(Cell { sql: sql(&source, language), lines })
    });
    cells.collect()
}

/// `language` counts unless the cell starts with a magic, such as `%sql`. Every line stays where it is.
fn sql(text: &str, language: &str) -> Result<Option<String>, String> {
    let first = text.split_whitespace().next().unwrap_or_default();
    match first.to_lowercase().as_str() {
        "" | "%md" | "%md-sandbox" => Ok(None),
        "%sql" | "%%sql" => Ok(Some(text.replacen(first, &" ".repeat(first.len()), 1))),
        _ if first.starts_with('%') => Err(format!("starts with {first}")),
        _ if language.eq_ignore_ascii_case("sql") => Ok(Some(text.to_owned())),
        _ => Err(format!("is in {language}")),
    }
}
