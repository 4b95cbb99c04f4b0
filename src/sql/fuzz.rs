//! Mutates the statements of `sql-tests/`, and paths, and checks what has to hold for any text.
//!
//! `LAKESHIFT_FUZZ=1000000 cargo test --lib fuzz` runs for longer.

use lakeshift_core::catalog::{SchemaName, Securable, ViewEntry, quote};
use lakeshift_core::storage::{Location, LogPath};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Parameters, Retargeting, Script, Statement, literal, parse, parse_name};
use crate::ErrorClass;

const PIECES: [&str; 40] = [
    "'",
    "\"",
    "`",
    "``",
    "\\",
    "\\u",
    "(",
    ")",
    "[",
    "]",
    ";",
    ".",
    ",",
    "@",
    "@v",
    "--",
    "/*",
    "*/",
    "\n",
    "\r",
    "\0",
    "é",
    "İ",
    "😀",
    "\u{feff}",
    "“",
    "%",
    "%2",
    "%2F",
    "%ff",
    "/",
    "..",
    ":",
    "://",
    "?",
    "#",
    " ",
    "+",
    "1e999",
    "99999999999999999999",
];

struct Mutator(Xoshiro256PlusPlus);

impl Mutator {
    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.0.random_range(0..items.len())]
    }

    fn cut(&mut self, text: &str) -> usize {
        text.floor_char_boundary(self.0.random_range(0..=text.len()))
    }

    fn mutate(&mut self, corpus: &[String]) -> String {
        let mut text = self.pick(corpus).clone();
        for _ in 0..self.0.random_range(1..4) {
            let (at, other) = (self.cut(&text), self.pick(corpus));
            let end = at + self.cut(&text[at..]).min(text[at..].floor_char_boundary(12));
            match self.0.random_range(0..4) {
                0 => text.replace_range(at..end, ""),
                1 => text.replace_range(at.., &other[self.cut(other)..]),
                _ => text.insert_str(at, self.pick::<&str>(&PIECES)),
            }
        }
        text
    }
}

fn fuzz(corpus: &[String], check: fn(&str)) {
    let rounds = std::env::var("LAKESHIFT_FUZZ").map_or(10_000, |rounds| rounds.parse().unwrap());
    let mut mutator = Mutator(Xoshiro256PlusPlus::seed_from_u64(rounds));
    for _ in 0..rounds {
        let text = mutator.mutate(corpus);
        assert!(std::panic::catch_unwind(|| check(&text)).is_ok(), "that was {text:?}");
    }
}

fn statements() -> Vec<String> {
    let scripts = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sql-tests")).unwrap();
    let mut statements = Vec::new();
    for script in scripts.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()) {
        for record in script.split("\n\n") {
            let lines = record
                .lines()
                .skip_while(|line| !line.starts_with("statement") && !line.starts_with("query"));
            statements.push(lines.skip(1).take_while(|line| *line != "----").collect::<Vec<_>>().join("\n"));
        }
    }
    statements.retain(|statement| (1..400).contains(&statement.len()));
    statements.sort();
    statements
}

#[test]
fn any_text_is_parsed_or_refused_without_a_panic() {
    fuzz(&statements(), |text| {
        let script = Script::split(text);
        match parse(text).map(|parsed| parsed.statement) {
            Err(error) => assert_ne!(error.class(), ErrorClass::Internal),
            Ok(statement) => {
                // What the parser takes for one statement, a script must not cut in two.
                assert_eq!(script.all().count(), 1);
                if let Statement::Query(_) = statement {
                    let (from, to) = (SchemaName::default(), SchemaName::new("c", "s"));
                    let (id, owner, time_zone, columns) = Default::default();
                    let (name, query, context) = (from.table("v"), text.to_owned(), from.clone());
                    let view = ViewEntry {
                        id,
                        name,
                        query,
                        context,
                        time_zone,
                        columns,
                        comment: None,
                        owner,
                        created_at: 0,
                    };
                    let (table, [from, to]) = (from.table("t"), [from, to].map(Securable::Schema));
                    let retargeting = Retargeting::new([&table].into_iter(), &from, &to, false);
                    parse(&retargeting.apply(&view).unwrap().0.query).unwrap();
                }
            }
        }
    });
}

#[test]
fn any_value_of_a_parameter_stays_one_string() {
    fuzz(&["a".into(), "${x} :x $$".into()], |value| {
        let parameters = Parameters::new().with("x", value);
        for (string, expected) in [(":x", value.to_owned()), ("\"<${x}>\"", format!("<{value}>"))] {
            let sql = format!("COMMENT ON TABLE t IS {string}");
            let sql = parameters.bind_with_variables(&sql).unwrap();
            assert_eq!(Parameters::new().bind_with_variables(&sql).unwrap(), sql);
            assert!(format!("{:?}", parse(&sql).unwrap().statement).contains(&format!("Some({expected:?})")));
        }
    });
}

#[test]
fn any_value_of_a_variable_is_one_name_or_is_refused() {
    fuzz(&["a".into(), "a.`b c`".into()], |value| {
        for sql in ["DROP TABLE ${x}", "DROP TABLE `${x}`", "DROP TABLE IDENTIFIER(:x)"] {
            if let Ok(sql) = Parameters::new().with("x", value).bind_with_variables(sql) {
                let statement = parse(&sql).map(|parsed| parsed.statement);
                let is_plain =
                    matches!(statement, Ok(Statement::DropTable { if_exists: false, force: false, .. }));
                assert!(is_plain || value.trim().parse::<f64>().is_ok(), "{sql}");
            }
        }
    });
}

#[test]
fn any_statement_takes_its_values_or_is_refused_without_a_panic() {
    let with_variables =
        |sql: &String| sql.replacen(" t", " ${x}", 1).replacen(" '", " '${x}", 1).replace('1', ":x");
    fuzz(&statements().iter().map(with_variables).collect::<Vec<_>>(), |text| {
        if let Ok(bound) = Parameters::new().with("x", "t").bind_with_variables(text) {
            assert_eq!(bound.matches('\n').count(), text.matches('\n').count());
        }
    });
}

#[test]
fn any_text_comes_back_from_a_quoted_name_and_from_a_string() {
    fuzz(&["a".into(), "Some Name".into()], |text| {
        assert_eq!(parse_name(&format!("s.{}", quote(text))).unwrap().0, ["s", text]);
        let sql = format!("COMMENT ON TABLE t IS {}", literal(text));
        assert_eq!(Script::split(&format!("{sql};")).statements, [&sql]);
        assert!(format!("{:?}", parse(&sql).unwrap().statement).contains(&format!("Some({text:?})")));
    });
}

#[test]
fn any_path_is_refused_or_comes_back_from_each_of_its_spellings() {
    let corpus =
        ["s3://b/t/p=a b/x.parquet", "file:///nowhere/a%20b", "/nowhere/t", "p=1%3A2/x", "abfss://c@a.net/t"];
    fuzz(&corpus.map(String::from), |text| {
        let root = Location::parse("s3://bucket/root").unwrap();
        for file in [Location::parse(text), root.resolve(&LogPath::verbatim(text))].into_iter().flatten() {
            assert_eq!(Location::from_url(&file.url()).unwrap(), file);
            assert_eq!(root.resolve(&LogPath::absolute(&file)).unwrap(), file);
            if let Some(name) = file.below(&root) {
                assert_eq!(root.resolve(&LogPath::relative(name)).unwrap(), file);
            }
        }
    });
}
