//! `PROMOTE` and `table_diff` against a three-way merge in memory, over random changes on both sides.

use std::collections::{BTreeMap, BTreeSet};

use lakeshift::ErrorClass::PromoteConflict;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::fixture::{Sandbox, kernel, sorted};

/// More seeds than the usual ones, as in `0..200`.
const VARIABLE: &str = "LAKESHIFT_PROMOTIONS";

/// The id, a number and the partition.
type Row = [i64; 3];

/// How often each row is there, or for a change how much more often.
#[derive(Clone, Debug, Default, PartialEq)]
struct Rows(BTreeMap<Row, i64>);

impl Rows {
    fn of(rows: impl IntoIterator<Item = (Row, i64)>) -> Self {
        let mut counts = BTreeMap::new();
        rows.into_iter().for_each(|(row, count)| *counts.entry(row).or_default() += count);
        counts.retain(|_, count| *count != 0);
        Self(counts)
    }

    fn plus(&self, other: &Self, sign: i64) -> Self {
        Self::of(self.0.clone().into_iter().chain(other.0.iter().map(|(row, count)| (*row, count * sign))))
    }

    fn map(&self, change: impl Fn(Row) -> Option<Row>) -> Self {
        Self::of(self.0.iter().filter_map(|(row, count)| Some((change(*row)?, *count))))
    }

    /// Each row that is there, for a `sign` of 1, or that is missing, for -1.
    fn lines(&self, sign: i64, suffix: &str) -> Vec<String> {
        let line = |([id, n, p], count): (&Row, &i64)| {
            vec![format!("{id}|{n}|{p}{suffix}"); (count * sign).max(0) as usize]
        };
        sorted(self.0.iter().flat_map(line))
    }

    fn changes(&self) -> Vec<String> {
        sorted([self.lines(1, "|insert"), self.lines(-1, "|delete")].concat())
    }

    fn counts(&self) -> String {
        format!("{}|{}", self.lines(1, "").len(), self.lines(-1, "").len())
    }
}

struct Run {
    sandbox: Sandbox,
    dice: Xoshiro256PlusPlus,
    depth: &'static str,
    tracks_rows: bool,
    base: Rows,
    /// The source `t`, and the clone `c`.
    tables: [Rows; 2],
    /// Some earlier versions of the clone.
    past: Vec<(String, Rows)>,
    seen: BTreeSet<&'static str>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (sandbox, mut dice) = (Sandbox::new(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let (vectors, mapping, tracks_rows) =
            (seed.is_multiple_of(2), ["none", "name", "id"][seed as usize % 3], seed % 4 == 1);
        sandbox.run(&format!(
            "CREATE TABLE t (id INT, n INT, p INT) PARTITIONED BY (p) LOCATION '$DIR/t' TBLPROPERTIES (delta.enableChangeDataFeed = true, \
             delta.enableDeletionVectors = {vectors}, delta.columnMapping.mode = '{mapping}', delta.enableRowTracking = {tracks_rows})"
        ));
        for range in ["0, 12", "12, 20"] {
            sandbox.run(&format!("INSERT INTO t SELECT id % 16, 0, id % 2 FROM range({range})"));
        }
        sandbox.run("DELETE FROM t WHERE id = 8");
        let base =
            Rows::of((0..20).map(|id| ([id % 16, 0, id % 2], 1))).map(|row| (row[0] != 8).then_some(row));
        let depth = ["SHALLOW", "DEEP"][dice.random_range(0..2)];
        // The clone alone may have deletion vectors, or lack them.
        let own = dice.random_bool(0.3) != vectors;
        sandbox.run(&format!("CREATE TABLE c {depth} CLONE t LOCATION '$DIR/c' TBLPROPERTIES (delta.enableDeletionVectors = {own})"));
        let (tables, past) = ([base.clone(), base.clone()], vec![("0".into(), base.clone())]);
        Self { sandbox, dice, depth, tracks_rows, base, tables, past, seen: BTreeSet::new() }
    }

    fn version(&self, table: &str) -> String {
        self.sandbox.rows(&format!("SELECT max(version) FROM (DESCRIBE HISTORY {table})")).remove(0)
    }

    fn change(&mut self, side: usize) {
        let (table, rows) = (["t", "c"][side], &self.tables[side]);
        let (id, n) = (self.dice.random_range(0..16), self.dice.random_range(0..3));
        let set = |column: usize, value: i64| {
            rows.map(|mut row| {
                row[column] = if row[0] == id { value } else { row[column] };
                Some(row)
            })
        };
        let (sql, rows) = match self.dice.random_range(0..12) {
            0 | 1 => (
                format!("INSERT INTO {table} VALUES ({id}, {n}, 0), ({id}, {n}, 0)"),
                rows.plus(&Rows::of([([id, n, 0], 2)]), 1),
            ),
            2 | 3 => (
                format!("DELETE FROM {table} WHERE id = {id}"),
                rows.map(|row| (row[0] != id).then_some(row)),
            ),
            4 | 5 => (format!("OPTIMIZE {table}"), rows.clone()),
            6 => (format!("UPDATE {table} SET p = 0 WHERE id = {id}"), set(2, 0)),
            7 if side == 1 => {
                let (version, rows) = &self.past[self.dice.random_range(0..self.past.len())];
                (format!("RESTORE c TO VERSION AS OF {version}"), rows.clone())
            }
            8 if n == 0 => (format!("ALTER TABLE {table} SET MANAGED"), rows.clone()),
            8 if side == 1 => ("ALTER TABLE c DETACH".into(), rows.clone()),
            _ => (format!("UPDATE {table} SET n = {n} WHERE id = {id}"), set(1, n)),
        };
        println!("{sql}");
        self.sandbox.run(&sql);
        self.tables[side] = rows;
        self.past.push((self.version("c"), self.tables[1].clone()));
    }

    fn promote(&mut self) {
        let (sandbox, [theirs, ours]) =
            (&self.sandbox, self.tables.each_ref().map(|rows| rows.plus(&self.base, -1)));
        let difference = self.tables[1].plus(&self.tables[0], -1);
        assert_eq!(sorted(sandbox.rows("SELECT * FROM table_diff('t', 'c')")), difference.changes());
        let (before, old_ids) = (self.version("t"), self.row_ids());
        println!("PROMOTE after version {before}");

        let both = ours
            .0
            .iter()
            .filter(|(row, count)| **count < 0 && theirs.0.get(*row).is_some_and(|count| *count < 0));
        let both = Rows::of(both.map(|(row, _)| (*row, 1)));
        if both != Rows::default() {
            let error = sandbox.fails("ALTER TABLE c PROMOTE", PromoteConflict);
            let query =
                error.message().split("This lists them: ").nth(1).unwrap().split(". Nothing").next().unwrap();
            assert_eq!(sorted(sandbox.rows(query)), both.lines(1, "|delete"));
            assert_eq!(self.version("t"), before);
            sandbox.run(&format!("REPLACE TABLE c {} CLONE t", self.depth));
            (self.base, self.tables[1]) = (self.tables[0].clone(), self.tables[0].clone());
            // Their definitions differ in what the clone alone was given.
            self.past = vec![(self.version("c"), self.base.clone())];
            self.seen.insert("conflict");
            return;
        }
        if ours == Rows::default() {
            assert_eq!(
                sandbox.cells("ALTER TABLE c PROMOTE", "version, num_added_rows, num_removed_rows"),
                "NULL|0|0"
            );
            self.seen.insert("nothing");
            return;
        }
        let columns = "num_added_rows, num_removed_rows, num_source_added_rows, num_source_removed_rows, num_copied_files";
        let rehearsed = sandbox.cells("ALTER TABLE c PROMOTE DRY RUN", columns);
        assert!(rehearsed.starts_with(&format!("{}|{}|", ours.counts(), theirs.counts())), "{rehearsed}");
        assert_eq!(sandbox.cells("ALTER TABLE c PROMOTE", columns), rehearsed);
        assert_eq!(sandbox.cells("ALTER TABLE c PROMOTE", "version"), "NULL");
        self.seen.insert(if rehearsed.ends_with("|0") { "no copy" } else { "copies" });

        let (merged, version) = (self.tables[0].plus(&ours, 1), before.parse::<u64>().unwrap() + 1);
        sandbox.assert_rows("t", &Vec::from_iter(merged.lines(1, "").iter().map(String::as_str)));
        let feed = sandbox.rows(&format!("SELECT id, n, p, _change_type FROM table_changes('t', {version})"));
        assert_eq!(sorted(feed), ours.changes());
        let kept = self.row_ids().intersection(&old_ids).count();
        assert_eq!(
            kept,
            old_ids.len().saturating_sub(ours.lines(-1, "").len()),
            "rows that have kept their ids"
        );
        if self.dice.random_bool(0.2) {
            sandbox.run(&format!("RESTORE t TO VERSION AS OF {before}"));
            self.seen.insert("undone");
            return;
        }
        (self.tables[0], self.base) = (merged, self.tables[1].clone());
    }

    /// Each row with its id.
    fn row_ids(&self) -> BTreeSet<String> {
        match self.tracks_rows {
            true => kernel::row_ids(&self.sandbox.location("t")).unwrap().into_iter().collect(),
            false => BTreeSet::new(),
        }
    }
}

#[test]
fn a_promotion_is_the_three_way_merge_of_all_rows() {
    let chosen = std::env::var(VARIABLE).unwrap_or("0..8".into());
    let (first, end) = chosen.split_once("..").unwrap();
    let mut seen = BTreeSet::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..4 {
            for _ in 0..run.dice.random_range(1..7) {
                let side = run.dice.random_range(0..2);
                run.change(side);
            }
            run.promote();
        }
        seen.append(&mut run.seen);
    }
    assert_eq!(Vec::from_iter(seen), ["conflict", "copies", "no copy", "nothing", "undone"]);
}
