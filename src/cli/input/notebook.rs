//! The SQL cells of an exported notebook: Databricks' source format, or Jupyter's `.ipynb`.
//!
//! Each cell stays a script of its own. Joined, one that ends in a comment or an open string would swallow the next.

use std::io;

use serde_json::Value;

/// How a source export writes a comment, and the language of its cells.
const SOURCE_FORMATS: [(&str, &str); 3] = [("--", "sql"), ("#", "Python or R"), ("//", "Scala")];

/// A cell's SQL, nothing if it is prose, or why it cannot be run.
type Cell = Result<Option<String>, String>;

/// The first line that is not blank is enough to tell.
pub fn is_export(text: &str) -> bool {
    text.trim_start().starts_with('{') || source_format(text).is_some()
}

pub fn scripts(text: &str) -> io::Result<Vec<String>> {
    let cells = match source_format(text) {
        Some((comment, language)) => source_cells(text, comment, language),
        None => jupyter_cells(text)?,
    };
    let scripts = cells.into_iter().zip(1_usize..).filter_map(|(cell, number)| {
        let advice = "and only SQL can be run. Remove the cell, or rewrite it in SQL";
        cell.map_err(|reason| io::Error::other(format!("cell {number} {reason}, {advice}"))).transpose()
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
    let lines: Vec<_> = text.trim_start().lines().skip(1).filter(|line| !line.starts_with(&title)).collect();
    let cells = lines.split(|line| line.trim_end() == separator).map(|lines| {
        if !lines.iter().any(|line| uncomment(line, &magic).is_some()) {
            return cell(&lines.join("\n"), language);
        }
        let plain = lines.iter().map(|line| uncomment(line, &magic).or(line.trim().is_empty().then_some("")));
        match plain.collect::<Option<Vec<_>>>() {
            Some(plain) => cell(&plain.join("\n"), "a language that it does not name"),
            None => Err(format!("mixes {magic} lines with others")),
        }
    });
    cells.collect()
}

/// A cell that is not in the notebook's language is exported with `mark` before each line.
fn uncomment<'a>(line: &'a str, mark: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(mark)?;
    rest.strip_prefix(' ').or(rest.is_empty().then_some(rest))
}

fn jupyter_cells(text: &str) -> io::Result<Vec<Cell>> {
    let damaged = |cause: &str| {
        io::Error::other(format!("it starts like a Jupyter notebook, but {cause}. Export the notebook again"))
    };
    let notebook: Value =
        serde_json::from_str(text).map_err(|error| damaged(&format!("is not JSON ({error})")))?;
    let language = [
        "/metadata/application~1vnd.databricks.v1+notebook/language",
        "/metadata/kernelspec/language",
        "/metadata/language_info/name",
    ];
    let language = language.into_iter().find_map(|path| notebook.pointer(path)?.as_str()).unwrap_or("Python");
    let entries = notebook["cells"].as_array().ok_or_else(|| damaged("has no list of cells"))?;
    let cells = entries.iter().zip(1_usize..).map(|(entry, number)| -> io::Result<Cell> {
        if matches!(entry["cell_type"].as_str(), Some("markdown" | "raw")) {
            return Ok(Ok(None));
        }
        let source: Option<String> = match &entry["source"] {
            Value::Array(lines) => lines.iter().map(Value::as_str).collect(),
            other => other.as_str().map(str::to_owned),
        };
        let source = source.ok_or_else(|| damaged(&format!("cell {number} has no text")))?;
        let language = entry["metadata"]["vscode"]["languageId"].as_str().unwrap_or(language);
        Ok(cell(&super::unify_line_ends(&source), language))
    });
    cells.collect()
}

/// `language` counts unless the cell starts with a magic, such as `%sql`.
fn cell(text: &str, language: &str) -> Cell {
    let text = text.trim_start();
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    match first.to_lowercase().as_str() {
        "" | "%md" | "%md-sandbox" => Ok(None),
        "%sql" | "%%sql" => Ok(Some(rest.to_owned())),
        _ if first.starts_with('%') => Err(format!("starts with {first}")),
        _ if language.eq_ignore_ascii_case("sql") => Ok(Some(text.to_owned())),
        _ => Err(format!("is in {language}")),
    }
}
