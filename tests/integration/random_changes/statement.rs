//! Random statements, each with its SQL and its effect on a list of rows. `$TABLE` stands for the table's name.

use std::fmt::{self, Display, Formatter};

use super::Dice;
use super::expression::Side::{self, Source, Target};
use super::expression::{COLUMNS, COMPARISONS, Column, Condition, EQUAL, Number, Row, Scope, literal};

pub fn values(rows: &[Row]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| format!("({})", row.map(literal).join(", "))).collect();
    format!("VALUES {}", rows.join(", "))
}

pub enum Statement {
    Insert(Vec<Row>),
    Truncate,
    /// `DELETE` or `UPDATE`.
    Change(Clause),
    Merge(Merge),
}

pub struct Merge {
    /// The table `keys`, if absent.
    source: Option<Vec<Row>>,
    on: Condition,
    matched: Vec<Clause>,
    not_matched: Vec<Clause>,
    not_matched_by_source: Vec<Clause>,
}

pub struct Clause {
    condition: Option<Condition>,
    effect: Effect,
}

enum Effect {
    Delete,
    Set(Vec<(usize, Number)>),
    Star,
}

impl Statement {
    pub fn draw(dice: &mut Dice, table_rows: usize) -> Self {
        match dice.below(24) {
            _ if table_rows < 4 => Self::Insert(dice.rows(10)),
            0 => Self::Truncate,
            1..4 => Self::Insert(dice.rows(4)),
            4..14 => Self::Change(Clause::draw(dice, &[Target], false)),
            _ => Self::Merge(Merge::draw(dice)),
        }
    }

    /// The statement's result, or `None` if it has to fail and change nothing.
    pub fn apply(&self, rows: &mut Vec<Row>, keys: &[Row]) -> Option<String> {
        let scope = Scope { target: [None; 3], source: [None; 3], table: rows, keys };
        let (new, result) = match self {
            Self::Insert(more) => ([&rows[..], more].concat(), more.len().to_string()),
            Self::Truncate => (Vec::new(), rows.len().to_string()),
            Self::Change(clause) => {
                let fates: Vec<_> = rows
                    .iter()
                    .map(|row| fate(std::slice::from_ref(clause), Scope { target: *row, ..scope }))
                    .collect();
                let new = rows.iter().zip(&fates).filter_map(|(row, fate)| fate.unwrap_or(Some(*row)));
                (new.collect(), fates.iter().flatten().count().to_string())
            }
            Self::Merge(merge) => merge.apply(scope)?,
        };
        *rows = new;
        Some(result)
    }
}

/// What the first clause that applies makes of a row: a new one, or none.
fn fate(clauses: &[Clause], scope: Scope) -> Option<Option<Row>> {
    let clause = clauses.iter().find(|clause| clause.condition.as_ref().is_none_or(|it| it.holds(scope)))?;
    Some(match &clause.effect {
        Effect::Delete => None,
        Effect::Star => Some(scope.source),
        Effect::Set(assignments) => {
            let mut row = scope.target;
            assignments.iter().for_each(|(column, number)| row[*column] = number.value(scope));
            Some(row)
        }
    })
}

impl Merge {
    fn draw(dice: &mut Dice) -> Self {
        let key = [0, 0, 0, 1, 2][dice.below(5)];
        let mut on = Condition::Compare(Column(Target, key), EQUAL, Number::Column(Column(Source, key)));
        if dice.one_in(3) {
            // No subquery here: one that depends on the row is refused.
            let more = Condition::Compare(
                Column(Target, 2),
                COMPARISONS[dice.below(4)],
                Number::Literal(dice.value()),
            );
            on = Condition::And([on, more].into());
        }
        let source = (!dice.one_in(4)).then(|| dice.rows(4));
        let mut clauses = |sides: &[Side]| {
            let count = dice.below(3);
            (1..=count).map(|number| Clause::draw(dice, sides, number == count)).collect::<Vec<_>>()
        };
        let [matched, not_matched, not_matched_by_source] = loop {
            let all = [clauses(&[Target, Source]), clauses(&[Source]), clauses(&[Target])];
            if all.iter().any(|kind| !kind.is_empty()) {
                break all;
            }
        };
        Self { source, on, matched, not_matched, not_matched_by_source }
    }

    fn apply(&self, scope: Scope) -> Option<(Vec<Row>, String)> {
        let sources = self.source.as_deref().unwrap_or(scope.keys);
        let pair = |target: &Row, source: &Row| {
            Some(Scope { target: *target, source: *source, ..scope }).filter(|pair| self.on.holds(*pair))
        };
        let (mut rows, mut updated, mut deleted) = (Vec::new(), 0, 0);
        for target in scope.table {
            let pairs: Vec<_> = sources.iter().filter_map(|source| pair(target, source)).collect();
            let fates: Vec<_> = match pairs.is_empty() {
                true => fate(&self.not_matched_by_source, Scope { target: *target, ..scope })
                    .into_iter()
                    .collect(),
                false => pairs.into_iter().filter_map(|pair| fate(&self.matched, pair)).collect(),
            };
            match fates[..] {
                [] => rows.push(*target),
                [Some(new)] => {
                    rows.push(new);
                    updated += 1;
                }
                _ if fates.iter().all(Option::is_none) => deleted += 1,
                _ => return None,
            }
        }
        let kept = rows.len();
        let unmatched =
            sources.iter().filter(|source| scope.table.iter().all(|target| pair(target, source).is_none()));
        rows.extend(
            unmatched.filter_map(|source| fate(&self.not_matched, Scope { source: *source, ..scope })?),
        );
        let inserted = rows.len() - kept;
        Some((rows, format!("{}|{updated}|{deleted}|{inserted}", updated + deleted + inserted)))
    }
}

impl Clause {
    /// Only the last clause of its kind may do without a condition.
    fn draw(dice: &mut Dice, sides: &[Side], is_last: bool) -> Self {
        let effect = match (sides, dice.below(3)) {
            ([Target, ..], 0) => Effect::Delete,
            ([.., Source], 1) => Effect::Star,
            _ => {
                let first = dice.below(COLUMNS.len());
                let columns = (first..=first + dice.below(2)).map(|column| column % COLUMNS.len());
                Effect::Set(columns.map(|column| (column, Number::draw(dice, sides))).collect())
            }
        };
        Self { condition: (!is_last || dice.one_in(2)).then(|| Condition::draw(dice, sides, 2)), effect }
    }

    fn condition_after(&self, word: &str) -> String {
        self.condition.as_ref().map(|condition| format!(" {word} {condition}")).unwrap_or_default()
    }
}

fn list(assignments: &[(usize, Number)], item: impl Fn(&str, &Number) -> String) -> String {
    assignments.iter().map(|(column, number)| item(COLUMNS[*column], number)).collect::<Vec<_>>().join(", ")
}

fn set(assignments: &[(usize, Number)]) -> String {
    format!("SET {}", list(assignments, |column, number| format!("{column} = {number}")))
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Insert(rows) => write!(f, "INSERT INTO $TABLE {}", values(rows)),
            Self::Truncate => write!(f, "TRUNCATE TABLE $TABLE"),
            Self::Change(clause) => match &clause.effect {
                Effect::Set(new) => {
                    write!(f, "UPDATE $TABLE t {}{}", set(new), clause.condition_after("WHERE"))
                }
                _ => write!(f, "DELETE FROM $TABLE t{}", clause.condition_after("WHERE")),
            },
            Self::Merge(merge) => merge.fmt(f),
        }
    }
}

impl Display for Merge {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let source =
            self.source.as_ref().map_or("keys s".into(), |rows| format!("({}) AS s(id, k, p)", values(rows)));
        write!(f, "MERGE INTO $TABLE t USING {source} ON {}", self.on)?;
        for (when, clauses, inserts) in [
            ("MATCHED", &self.matched, false),
            ("NOT MATCHED", &self.not_matched, true),
            ("NOT MATCHED BY SOURCE", &self.not_matched_by_source, false),
        ] {
            for clause in clauses {
                let effect = match (&clause.effect, inserts) {
                    (Effect::Delete, _) => "DELETE".into(),
                    (Effect::Star, false) => "UPDATE SET *".into(),
                    (Effect::Star, true) => "INSERT *".into(),
                    (Effect::Set(new), false) => format!("UPDATE {}", set(new)),
                    (Effect::Set(new), true) => format!(
                        "INSERT ({}) VALUES ({})",
                        list(new, |column, _| column.into()),
                        list(new, |_, number| number.to_string())
                    ),
                };
                write!(f, " WHEN {when}{} THEN {effect}", clause.condition_after("AND"))?;
            }
        }
        Ok(())
    }
}
