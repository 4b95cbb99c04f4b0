//! Random expressions, each with its SQL and its value in three-valued logic.

use std::cmp::Ordering;
use std::fmt::{self, Display, Formatter};

use super::Dice;

pub const COLUMNS: [&str; 3] = ["id", "k", "p"];

pub type Row = [Option<i64>; 3];

pub fn literal(value: Option<i64>) -> String {
    value.map_or("NULL".into(), |value| value.to_string())
}

#[derive(Clone, Copy)]
pub enum Side {
    Target,
    Source,
}

/// What an expression can see. The tables are as they were before the statement.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub target: Row,
    pub source: Row,
    pub table: &'a [Row],
    pub keys: &'a [Row],
}

#[derive(Clone, Copy)]
pub struct Column(pub Side, pub usize);

impl Column {
    fn draw(dice: &mut Dice, sides: &[Side]) -> Self {
        Self(sides[dice.below(sides.len())], dice.below(COLUMNS.len()))
    }

    fn value(self, scope: Scope) -> Option<i64> {
        [scope.target, scope.source][self.0 as usize][self.1]
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}.{}", ["t", "s"][self.0 as usize], COLUMNS[self.1])
    }
}

pub enum Number {
    Literal(Option<i64>),
    Column(Column),
    Sum(Column, Column),
    Largest(Subquery),
}

impl Number {
    pub fn draw(dice: &mut Dice, sides: &[Side]) -> Self {
        match dice.below(10) {
            0..4 => Self::Literal(dice.value()),
            4..7 => Self::Column(Column::draw(dice, sides)),
            7..9 => Self::Sum(Column::draw(dice, sides), Column::draw(dice, sides)),
            _ => Self::Largest(Subquery::draw(dice, sides)),
        }
    }

    pub fn value(&self, scope: Scope) -> Option<i64> {
        match self {
            Self::Literal(value) => *value,
            Self::Column(column) => column.value(scope),
            Self::Sum(a, b) => Some((a.value(scope)? + b.value(scope)?) % 7),
            Self::Largest(query) => query.values(scope).into_iter().flatten().max(),
        }
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Literal(value) => f.write_str(&literal(*value)),
            Self::Column(column) => column.fmt(f),
            Self::Sum(a, b) => write!(f, "({a} + {b}) % 7"),
            Self::Largest(query) => write!(f, "(SELECT max(q.{}) {query})", COLUMNS[query.column]),
        }
    }
}

pub struct Subquery {
    reads_target: bool,
    column: usize,
    /// A column of its own, and what that has to equal.
    filter: Option<(usize, Box<Number>)>,
}

impl Subquery {
    fn draw(dice: &mut Dice, sides: &[Side]) -> Self {
        let wanted = match dice.below(4) {
            0 => None,
            1 => Some(Number::Literal(dice.value())),
            _ => Some(Number::Column(Column::draw(dice, sides))),
        };
        let filter = wanted.map(|wanted| (dice.below(COLUMNS.len()), wanted.into()));
        Self { reads_target: dice.one_in(3), column: dice.below(COLUMNS.len()), filter }
    }

    fn values(&self, scope: Scope) -> Vec<Option<i64>> {
        let passes = |row: &&Row| {
            let equal = |(own, wanted): &(usize, Box<Number>)| {
                row[*own].is_some() && row[*own] == wanted.value(scope)
            };
            self.filter.as_ref().is_none_or(equal)
        };
        let rows = if self.reads_target { scope.table } else { scope.keys };
        rows.iter().filter(passes).map(|row| row[self.column]).collect()
    }
}

/// All but its `SELECT` list.
impl Display for Subquery {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "FROM {} q", if self.reads_target { "$TABLE" } else { "keys" })?;
        self.filter.iter().try_for_each(|(own, wanted)| write!(f, " WHERE q.{} = {wanted}", COLUMNS[*own]))
    }
}

type Comparison = (&'static str, fn(Ordering) -> bool);

pub const EQUAL: Comparison = ("=", Ordering::is_eq);
pub const COMPARISONS: [Comparison; 4] =
    [EQUAL, ("<>", Ordering::is_ne), ("<", Ordering::is_lt), (">=", Ordering::is_ge)];

pub enum Condition {
    Compare(Column, Comparison, Number),
    IsNull(Column),
    InList(Column, Vec<Option<i64>>),
    InQuery(Column, Subquery),
    Exists(Subquery),
    Not(Box<Condition>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
}

impl Condition {
    pub fn draw(dice: &mut Dice, sides: &[Side], depth: usize) -> Self {
        let inner = |dice: &mut Dice| Self::draw(dice, sides, depth - 1);
        match dice.below(if depth == 0 { 8 } else { 14 }) {
            0..4 => Self::Compare(
                Column::draw(dice, sides),
                COMPARISONS[dice.below(4)],
                Number::draw(dice, sides),
            ),
            4 => Self::IsNull(Column::draw(dice, sides)),
            5 => Self::InList(Column::draw(dice, sides), (0..=dice.below(4)).map(|_| dice.value()).collect()),
            6 => Self::InQuery(Column::draw(dice, sides), Subquery::draw(dice, sides)),
            7 => Self::Exists(Subquery::draw(dice, sides)),
            8..10 => Self::Not(inner(dice).into()),
            10..12 => Self::And([inner(dice), inner(dice)].into()),
            _ => Self::Or([inner(dice), inner(dice)].into()),
        }
    }

    pub fn holds(&self, scope: Scope) -> bool {
        self.value(scope) == Some(true)
    }

    fn value(&self, scope: Scope) -> Option<bool> {
        let among = |column: &Column, list: &[Option<i64>]| {
            any(list.iter().map(|item| Some(column.value(scope)? == (*item)?)))
        };
        match self {
            Self::Compare(a, (_, test), b) => Some(test(a.value(scope)?.cmp(&b.value(scope)?))),
            Self::IsNull(column) => Some(column.value(scope).is_none()),
            Self::InList(column, list) => among(column, list),
            Self::InQuery(column, query) => among(column, &query.values(scope)),
            Self::Exists(query) => Some(!query.values(scope).is_empty()),
            Self::Not(inner) => Some(!inner.value(scope)?),
            Self::And(parts) => Some(!any(parts.iter().map(|part| Some(!part.value(scope)?)))?),
            Self::Or(parts) => any(parts.iter().map(|part| part.value(scope))),
        }
    }
}

/// SQL's `OR`: true if one is, else unknown if one is.
fn any(values: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let values: Vec<_> = values.collect();
    if values.contains(&Some(true)) { Some(true) } else { (!values.contains(&None)).then_some(false) }
}

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Compare(a, (operator, _), b) => write!(f, "{a} {operator} {b}"),
            Self::IsNull(column) => write!(f, "{column} IS NULL"),
            Self::InList(column, list) => {
                write!(
                    f,
                    "{column} IN ({})",
                    list.iter().copied().map(literal).collect::<Vec<_>>().join(", ")
                )
            }
            Self::InQuery(column, query) => {
                write!(f, "{column} IN (SELECT q.{} {query})", COLUMNS[query.column])
            }
            Self::Exists(query) => write!(f, "EXISTS (SELECT 1 {query})"),
            // DataFusion plans NOT IN in its own way, so it gets that spelling.
            Self::Not(inner) if matches!(**inner, Self::InList(_, _) | Self::InQuery(_, _)) => {
                f.write_str(&inner.to_string().replacen(" IN ", " NOT IN ", 1))
            }
            Self::Not(inner) => write!(f, "NOT ({inner})"),
            Self::And(parts) => write!(f, "({} AND {})", parts[0], parts[1]),
            Self::Or(parts) => write!(f, "({} OR {})", parts[0], parts[1]),
        }
    }
}
