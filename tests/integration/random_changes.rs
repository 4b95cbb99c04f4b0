//! Random statements change a shallow clone, a deep clone and a list of rows in memory, and all three stay equal.
//!
//! `LAKESHIFT_SEEDS=0..100` runs more seeds than the usual one.

mod expression;
mod statement;

use std::ops::Range;

use lakeshift::ErrorClass;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use self::expression::{Row, literal};
use self::statement::{Statement, values};
use crate::fixture::{Sandbox, disk, kernel, sorted};

const STEPS: usize = 14;
const CLONES: [&str; 2] = ["shallow", "deep"];

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// Small, so that values often meet.
    fn value(&mut self) -> Option<i64> {
        (!self.one_in(6)).then(|| self.below(5) as i64)
    }

    fn rows(&mut self, count: usize) -> Vec<Row> {
        (0..count).map(|_| [Some(self.below(12) as i64), self.value(), self.value()]).collect()
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LAKESHIFT_SEEDS") else { return 0..1 };
    match text.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => text.parse().map(|seed: u64| seed..seed + 1).unwrap(),
    }
}

fn shown(rows: &[Row]) -> Vec<String> {
    sorted(rows.iter().map(|row| row.map(literal).join("|")))
}

/// `layout` gives each kind of table its own statements.
fn assert_equal_under_random_changes(layout: u64, partitioning: &str, vectors: bool) {
    for seed in seeds() {
        let (sandbox, mut dice) =
            (Sandbox::new(), Dice(Xoshiro256PlusPlus::seed_from_u64(seed * 4 + layout)));
        let (mut model, keys) = (dice.rows(15), dice.rows(4));
        sandbox.run(&format!("CREATE TABLE keys (id BIGINT, k INT, p INT) AS {}", values(&keys)));
        sandbox.run(&format!(
            "CREATE TABLE source (id BIGINT, k INT, p INT) {partitioning} TBLPROPERTIES (delta.checkpointInterval = 4, \
             delta.enableDeletionVectors = {vectors}, delta.enableChangeDataFeed = true)"
        ));
        model.chunks(5).for_each(|rows| sandbox.run(&format!("INSERT INTO source {}", values(rows))));
        sandbox.run("DELETE FROM source WHERE id = 3");
        model.retain(|row| row[0] != Some(3));
        let (source_rows, source_files) = (shown(&model), disk::table_contents(&sandbox.location("source")));
        CLONES.iter().for_each(|kind| sandbox.run(&format!("CREATE TABLE {kind} {kind} CLONE source")));
        let roots = CLONES.map(|clone| sandbox.location(clone));

        for step in 0..STEPS {
            let (statement, before) = (Statement::draw(&mut dice, model.len()), shown(&model));
            let expected = statement.apply(&mut model, &keys).ok_or(ErrorClass::AmbiguousMerge);
            for (clone, root) in CLONES.iter().zip(&roots) {
                let sql = statement.to_string().replace("$TABLE", clone);
                let story =
                    format!("seed {seed}, step {step}: {sql}\nrows: {before:?}\nkeys: {:?}", shown(&keys));
                let result = sandbox.try_rows(&sql);
                let counts = result.as_ref().map(|rows| rows.concat()).map_err(lakeshift::Error::class);
                assert_eq!(counts, expected, "{story}\n{result:?}");
                assert_eq!(sorted(sandbox.rows(&format!("SELECT * FROM {clone}"))), shown(&model), "{story}");
                assert_eq!(kernel::rows(root, None).unwrap(), shown(&model), "second reader, {story}");
            }
        }

        for clone in CLONES {
            let net = format!(
                "SELECT id, k, p, sum(CASE WHEN _change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END) AS n \
                 FROM table_changes('{clone}', 0) GROUP BY id, k, p HAVING n <> 0"
            );
            let counted = shown(&model)
                .chunk_by(PartialEq::eq)
                .map(|same| format!("{}|{}", same[0], same.len()))
                .collect::<Vec<_>>();
            assert_eq!(sorted(sandbox.rows(&net)), sorted(counted), "seed {seed}: the feed of {clone}");
        }
        assert!(
            disk::table_contents(&sandbox.location("source")) == source_files,
            "seed {seed} changed the source"
        );
        assert_eq!(sorted(sandbox.rows("SELECT * FROM source")), source_rows, "seed {seed}");
    }
}

#[test]
fn clones_of_a_plain_table_follow_the_model() {
    assert_equal_under_random_changes(0, "", false);
}

#[test]
fn clones_of_a_partitioned_table_follow_the_model() {
    assert_equal_under_random_changes(1, "PARTITIONED BY (p)", false);
}

#[test]
fn clones_with_deletion_vectors_follow_the_model() {
    assert_equal_under_random_changes(2, "", true);
}

#[test]
fn partitioned_clones_with_deletion_vectors_follow_the_model() {
    assert_equal_under_random_changes(3, "PARTITIONED BY (p)", true);
}
