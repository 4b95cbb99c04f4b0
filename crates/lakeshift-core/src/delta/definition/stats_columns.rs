//! The two properties that say which columns get statistics.

use super::properties::Properties;
use crate::delta::schema::paths;

const LIST: &str = "delta.dataSkippingStatsColumns";

impl Properties {
    /// How many of the first columns get statistics, unless there is a list.
    pub(crate) fn stats_column_count(&self) -> usize {
        usize::try_from(self.number("delta.dataSkippingNumIndexedCols").unwrap_or(32)).unwrap_or(usize::MAX)
    }

    /// The paths of the columns and fields that get statistics, if the table lists them.
    pub(crate) fn stats_columns(&self) -> Option<Vec<Vec<String>>> {
        self.text(LIST).map(parse)
    }

    /// Spark refuses to commit to a table whose list names a column that it lacks. `None` takes the column out.
    pub(super) fn rename_stats_column(&mut self, path: &[String], to: Option<&str>) {
        let Some(before) = self.stats_columns() else { return };
        let follow = |mut listed: Vec<String>| {
            if paths::starts_with(&listed, path) {
                *listed.get_mut(path.len().checked_sub(1)?)? = to?.to_owned();
            }
            Some(listed)
        };
        let after: Vec<_> = before.iter().cloned().filter_map(follow).collect();
        if after != before {
            self.set(LIST, after.iter().map(|path| paths::spell(path)).collect::<Vec<_>>().join(","));
        }
    }
}

fn parse(list: &str) -> Vec<Vec<String>> {
    let (mut listed, mut path, mut name, mut quoted) = (Vec::new(), Vec::new(), String::new(), false);
    let mut characters = list.chars().chain([',']).peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => quoted = !quoted,
            _ if quoted => name.push(character),
            '.' => path.push(std::mem::take(&mut name)),
            ',' if !name.is_empty() => {
                path.push(std::mem::take(&mut name));
                listed.push(std::mem::take(&mut path));
            }
            _ if character == ',' || character.is_whitespace() => {}
            _ => name.push(character),
        }
    }
    listed
}

#[cfg(test)]
mod tests {
    #[test]
    fn backticks_keep_a_name_whole() {
        assert_eq!(super::parse(" a, s . `x,.y`,`q``` "), [vec!["a"], vec!["s", "x,.y"], vec!["q`"]]);
        assert!(super::parse("").is_empty());
    }
}
