//! The table in `docs/table-features.md` says what each statement does with each feature, and leaves none out.

use std::collections::BTreeSet;

use lakeshift::ErrorClass::{UnsupportedForRead, UnsupportedForWrite};
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Sandbox, assert_mentions, disk};

const PAGE: &str = include_str!("../../docs/table-features.md");
const SOURCE: &str = include_str!("../../crates/lakeshift-core/src/delta/definition/features.rs");
const UNKNOWN: &str = "any other";

/// The statements of the columns read, clone, move and write.
const STATEMENTS: [&[&str]; 4] = [
    &["SELECT * FROM t", "SELECT * FROM t VERSION AS OF 2"],
    &["CREATE TABLE deep DEEP CLONE t", "CREATE TABLE shallow SHALLOW CLONE t"],
    &[
        "ALTER TABLE t SET MANAGED",
        "ALTER TABLE t UNSET MANAGED",
        "ALTER TABLE t SET TBLPROPERTIES ('team' = 'sales')",
        "VACUUM t",
    ],
    &[
        "INSERT INTO t VALUES (4, 'd')",
        "UPDATE t SET name = 'x' WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
        "MERGE INTO t USING (SELECT 3 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE",
        "OPTIMIZE t",
        "TRUNCATE TABLE t",
        "ALTER TABLE t ADD COLUMN note STRING",
        "RESTORE t TO VERSION AS OF 2",
    ],
];

struct Entry {
    feature: &'static str,
    binds_readers: bool,
    answers: [&'static str; 4],
}

fn entries() -> Vec<Entry> {
    let table = PAGE
        .lines()
        .skip_while(|line| !line.starts_with("| feature | binds | read | clone | move | write |"));
    let row = |line: &'static str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        assert!(["readers", "writers"].contains(&cells[2]), "{line}");
        let (binds_readers, answers) = (cells[2] == "readers", cells[3..7].try_into().unwrap());
        cells[1].split(", ").map(move |name| Entry {
            feature: name.trim_matches('`'),
            binds_readers,
            answers,
        })
    };
    table.skip(2).take_while(|line| line.starts_with('|')).flat_map(row).collect()
}

fn assert_true_of(Entry { feature, binds_readers, answers }: &Entry, in_use: bool) {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    table.protocol = json!({ "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature, "domainMetadata"] });
    if *binds_readers {
        (table.protocol["minReaderVersion"], table.protocol["readerFeatures"]) = (json!(3), json!([feature]));
    }
    if in_use {
        table.properties[feature.replace("iceberg", "delta.enableIceberg")] = "true".into();
    }
    table.redefine();

    for (answer, statements) in answers.iter().zip(STATEMENTS) {
        let works = match *answer {
            "yes" => true,
            "no" => false,
            "if unused" => !in_use,
            other => panic!("{other:?} is no answer"),
        };
        let before = disk::contents(&table.root);
        // A table that could not be converted has nothing to roll back.
        for statement in statements.iter().filter(|statement| works || !statement.contains("UNSET")) {
            let result = sandbox.try_rows(statement);
            assert_eq!(result.is_ok(), works, "{feature}: {statement}\n{result:?}");
            if let Err(error) = result {
                let class = if answers[0] == "yes" { UnsupportedForWrite } else { UnsupportedForRead };
                assert_eq!(error.class(), class, "{feature}: {statement}\n{error}");
                assert_mentions(error, feature);
                assert!(disk::contents(&table.root) == before, "{feature}: {statement}");
            }
        }
    }
    for (name, answer) in [("t", answers[0]), ("deep", answers[1]), ("shallow", answers[1])] {
        if answer == "yes" {
            assert_eq!(sandbox.rows(&format!("SELECT * FROM {name} ORDER BY id")), ROWS, "{feature}: {name}");
        }
    }
}

#[test]
fn the_page_lists_each_feature_that_lakeshift_knows() {
    let listed: Vec<_> = entries().into_iter().filter(|entry| entry.feature != UNKNOWN).collect();
    let constant = |name: &str| SOURCE.split(&format!("const {name}: &str = \"")).nth(1)?.split('"').next();
    let known = SOURCE.lines().filter_map(|line| {
        let (binds, rest) =
            line.trim().split_once('(').filter(|(binds, _)| ["readers", "writers"].contains(binds))?;
        let name = rest.split(',').next()?;
        Some((constant(name).unwrap_or(name.trim_matches('"')), binds == "readers"))
    });
    // Our own features only stop other engines, and have a table of their own.
    let known: BTreeSet<_> = known.filter(|(name, _)| !name.starts_with("lakeshift")).collect();
    assert_eq!(
        listed.iter().map(|entry| (entry.feature, entry.binds_readers)).collect::<BTreeSet<_>>(),
        known
    );
    assert_eq!(listed.len(), known.len());
}

#[test]
fn each_feature_that_binds_readers_is_supported_as_the_page_says() {
    entries().iter().filter(|entry| entry.binds_readers).for_each(|entry| assert_true_of(entry, false));
}

#[test]
fn each_feature_that_binds_only_writers_is_supported_as_the_page_says() {
    for entry in entries().iter().filter(|entry| !entry.binds_readers) {
        assert_true_of(entry, false);
        if entry.answers[3] == "if unused" {
            assert_true_of(entry, true);
        }
    }
}
