//! Help for each statement, taken from the manual so that it is written once.

use console::Term;

use crate::cli::{Failure, screen};

macro_rules! pages {
    ($($name:literal)*) => { &[$(include_str!(concat!("../../../docs/", $name, ".md"))),*] };
}

const PAGES: &[&str] = pages!("sql/names" "sql/types" "sql/functions" "sql/tables" "sql/columns" "sql/queries" "sql/changing-rows"
    "catalog" "credentials" "sql/clone" "sql/parquet" "sql/iceberg" "sql/plain-files" "sql/move" "sql/dry-run" "sql/uniform" "sql/repair" "sql/describe"
    "sql/diff" "sql/promote" "sql/sync" "sql/upkeep" "managed-tables" "foreign-catalogs" "sql/session" "sql/parameters" "sql/properties" "sql/errors");

struct Section {
    heading: &'static str,
    body: &'static str,
}

/// The section about `topic`, or without one the list of topics.
pub fn help(topic: &str) -> Result<String, Failure> {
    let sections: Vec<_> = PAGES
        .iter()
        .flat_map(|page| page.split("\n## ").skip(1))
        .filter_map(|section| section.split_once('\n'))
        .map(|(heading, body)| Section { heading: heading.trim(), body })
        .collect();
    if words(topic).next().is_none() {
        let headings: Vec<_> = sections.iter().map(|section| section.heading).collect();
        return Ok(format!(
            "\\h explains a statement, as in \\h clone or \\h grant, or one of these topics:\n\n  {}\n\n\
             \\? lists the shell's own commands.",
            headings.join("\n  ")
        ));
    }
    let section = find(&sections, topic)
        .ok_or_else(|| Failure::Message(format!("There is no help for {topic}. \\h lists the topics.")))?;
    Ok(section.render(screen::columns(&Term::stdout()).unwrap_or(screen::USUAL_COLUMNS)))
}

fn find<'a>(sections: &'a [Section], topic: &str) -> Option<&'a Section> {
    // Some topics, such as an error's class, are in a table's row and have no grammar.
    let row = format!("| `{}", words(topic).collect::<Vec<_>>().join(" ").to_uppercase());
    sections
        .iter()
        .find(|section| has_words(section.heading, topic) && has_words(topic, section.heading))
        .or_else(|| sections.iter().find(|section| has_words(section.heading, topic)))
        .or_else(|| sections.iter().find(|section| section.grammar().any(|line| has_words(line, topic))))
        .or_else(|| sections.iter().find(|section| section.body.contains(&row)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Whether `line` has the words of `topic` in their order, with any others between them.
fn has_words(line: &str, topic: &str) -> bool {
    let mut rest = words(line);
    words(topic).all(|wanted| rest.any(|word| word.eq_ignore_ascii_case(wanted)))
}

impl Section {
    fn grammar(&self) -> impl Iterator<Item = &'static str> {
        let blocks = self.body.split("```sql syntax").skip(1);
        blocks.flat_map(|block| block.lines().take_while(|line| !line.starts_with("```")))
    }

    /// The manual's lines are longer than a terminal's, so prose is joined and wrapped anew.
    fn render(&self, columns: usize) -> String {
        let mut paragraphs = vec![self.heading.to_owned()];
        let (mut in_code, mut in_prose, mut headings) = (false, false, Vec::new());
        for line in self.body.lines() {
            let goes_on = std::mem::take(&mut in_prose);
            if line.starts_with("```") {
                in_code = !in_code;
            } else if in_code {
                paragraphs.push(format!("  {line}"));
            } else if line.starts_with('|') {
                if headings.is_empty() {
                    headings = cells(line);
                } else if !line.starts_with("|---") {
                    paragraphs.extend(as_item(&headings, &cells(line)));
                }
            } else {
                headings.clear();
                in_prose = !line.is_empty();
                let is_item = line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(". ")
                    || line.starts_with("- ");
                match paragraphs.last_mut() {
                    Some(last) if goes_on && in_prose && !is_item => {
                        *last = format!("{last} {}", line.trim())
                    }
                    _ => paragraphs.push(line.to_owned()),
                }
            }
        }
        let lines: Vec<_> = paragraphs.iter().map(|paragraph| hang(paragraph, columns)).collect();
        lines.join("\n").trim_end().to_owned()
    }
}

fn cells(row: &str) -> Vec<String> {
    let row = row.trim().replace("\\|", "\0");
    row.split_terminator('|').skip(1).map(|cell| cell.trim().replace('\0', "|")).collect()
}

/// A table is too wide for a terminal, so each of its rows becomes an item of a list.
fn as_item(headings: &[String], cells: &[String]) -> Vec<String> {
    match cells {
        [] => Vec::new(),
        [subject, value] => vec![format!("- {subject}: {value}")],
        [subject, values @ ..] => {
            let values = headings.iter().skip(1).zip(values).filter(|(_, value)| !value.is_empty());
            let lines = values.map(|(heading, value)| format!("    {heading}: {value}"));
            std::iter::once(format!("- {subject}")).chain(lines).collect()
        }
    }
}

/// Wraps a paragraph, and indents the later lines of a list's item, a row or code.
fn hang(paragraph: &str, columns: usize) -> String {
    let indent = match paragraph.get(..2) {
        Some("- ") => "  ",
        Some("  ") => "        ",
        _ => "",
    };
    textwrap::fill(paragraph, screen::lines_of(columns).subsequent_indent(indent))
}
