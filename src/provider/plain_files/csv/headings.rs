//! Finds a table's columns in each CSV file, by that file's own heading.

use lakeshift_core::delta::schema::same_name;

use super::records::Dialect;
use super::values::Kind;
use crate::error::{Result, bail};

const OPTIONS: &str = "CREATE EXTERNAL TABLE … OPTIONS";

/// What the files call the table's columns.
#[derive(Debug)]
pub(super) struct Headings {
    pub names: Vec<String>,
    /// The file that gave them, unless the statement did. Then no other file may have more.
    origin: Option<String>,
}

impl Headings {
    /// `first` is the first row of the first file. `declared` is empty unless the statement names the columns.
    pub fn new(file: &str, first: &[String], declared: &[String], dialect: &Dialect) -> Result<Self> {
        let names = names(file, first, dialect)?;
        let position = |name: &String| names.iter().position(|other| same_name(other, name));
        let from_file = |names| Ok(Self { names, origin: Some(file.to_owned()) });
        let fits_by_position = declared.len() == names.len()
            && declared
                .iter()
                .enumerate()
                .all(|(index, name)| position(name).is_none_or(|found| found == index));
        match declared.iter().find(|name| position(name).is_none()) {
            _ if declared.is_empty() => from_file(names),
            _ if !dialect.has_header && declared.len() == names.len() => from_file(names),
            _ if !dialect.has_header => bail!(
                InvalidFiles,
                "{file} has {} columns, and the statement names {}.",
                names.len(),
                declared.len()
            ),
            None => Ok(Self { names: declared.to_vec(), origin: None }),
            Some(_) if fits_by_position && dialect.header_is_stated => from_file(names),
            Some(name) => bail!(
                InvalidFiles,
                "The first row of {file} is ({}), and has no heading {name}. If that row is data, add OPTIONS \
                 ('format.has_header' 'false'). To give the columns other names in their order, add it with 'true'.",
                first.join(", ")
            ),
        }
    }

    /// For each column, its index in a file.
    pub fn find(&self, file: &str, first: &[String], dialect: &Dialect) -> Result<Vec<usize>> {
        let names = names(file, first, dialect)?;
        let found = self.names.iter().map(|name| names.iter().position(|other| same_name(other, name)));
        match found
            .collect::<Option<Vec<_>>>()
            .filter(|_| self.origin.is_none() || names.len() == self.names.len())
        {
            Some(found) => Ok(found),
            None => bail!(
                InvalidFiles,
                "{file} has the columns ({}), and {} has ({}). Load it by itself, choose the files with a wildcard, or name the \
                 columns that all have.",
                names.join(", "),
                self.origin.as_deref().unwrap_or("the table"),
                self.names.join(", ")
            ),
        }
    }
}

fn names(file: &str, first: &[String], dialect: &Dialect) -> Result<Vec<String>> {
    if !dialect.has_header {
        return Ok((1..=first.len()).map(|number| format!("column_{number}")).collect());
    }
    let is_value = |cell: &&String| {
        Kind::of(cell, None) != Kind::Text
            || (!cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit()))
    };
    if let Some(value) = first.iter().find(is_value).filter(|_| !dialect.header_is_stated) {
        bail!(
            InvalidFiles,
            "The first row of {file} has the value {value}, so it may be data. Say whether it is a heading, with {OPTIONS} \
             ('format.has_header' 'true') or 'false'."
        );
    }
    // A spreadsheet fills a title's row with empty cells.
    if first.len() > 1 && first[1..].iter().all(String::is_empty) {
        bail!(
            InvalidFiles,
            "The first row of {file} is a title, or empty. Count the lines above the heading in {OPTIONS} ('format.skip_rows' '1')."
        );
    }
    // As in Spark.
    let named =
        |(index, name): (usize, &String)| if name.is_empty() { format!("_c{index}") } else { name.clone() };
    let names = Vec::from_iter(first.iter().enumerate().map(named));
    let mut seen = std::collections::HashSet::new();
    if let Some(twice) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
        bail!(
            InvalidFiles,
            "The heading of {file} has {twice} twice. Rename one, or name the columns yourself, with {OPTIONS} \
             ('format.has_header' 'false', 'format.skip_rows' '1')."
        );
    }
    Ok(names)
}
