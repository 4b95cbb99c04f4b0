//! The table of Spark's functions and operators that we offer.
//!
//! A function is listed only while `tests/spark_oracle` shows that it agrees with Spark's. It calls datafusion-spark's
//! or DataFusion's where that one does, and otherwise has a kernel here.

mod aggregates;
mod arithmetic;
mod arrays;
mod bytes;
mod call;
mod comparison;
mod conditional;
mod conversion;
mod date_pattern;
mod formatting;
mod frames;
mod generators;
mod json;
mod maps;
mod math;
mod parts;
mod patterns;
mod ranks;
mod text;
mod time;
mod time_arithmetic;
mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use self::aggregates::{Clauses, Window};
pub(super) use self::arrays::{LAMBDAS, with_lambda};
pub(super) use self::call::Binder;
use self::call::{Call, Takes};
use super::term::Term;
use crate::error::Result;

pub(super) struct Function {
    /// The first is the one in plans and errors.
    names: &'static str,
    takes: &'static [Takes],
    bind: fn(Call<'_>) -> Result<Term>,
}

const fn function(
    names: &'static str,
    takes: &'static [Takes],
    bind: fn(Call<'_>) -> Result<Term>,
) -> Function {
    Function { names, takes, bind }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// What SQL has a syntax for, and no name.
    Operator,
    Scalar,
    Aggregate,
    Window,
}

const TABLE: &[(Kind, &[Function])] = &[
    (Kind::Operator, arithmetic::OPERATORS),
    (Kind::Operator, comparison::OPERATORS),
    (Kind::Operator, conditional::OPERATORS),
    (Kind::Operator, conversion::OPERATORS),
    (Kind::Operator, parts::OPERATORS),
    (Kind::Operator, generators::OPERATORS),
    (Kind::Operator, patterns::OPERATORS),
    (Kind::Scalar, arithmetic::FUNCTIONS),
    (Kind::Scalar, arrays::FUNCTIONS),
    (Kind::Scalar, bytes::FUNCTIONS),
    (Kind::Scalar, comparison::FUNCTIONS),
    (Kind::Scalar, conditional::FUNCTIONS),
    (Kind::Scalar, conversion::FUNCTIONS),
    (Kind::Scalar, formatting::FUNCTIONS),
    (Kind::Scalar, generators::FUNCTIONS),
    (Kind::Scalar, json::FUNCTIONS),
    (Kind::Scalar, maps::FUNCTIONS),
    (Kind::Scalar, math::FUNCTIONS),
    (Kind::Scalar, parts::FUNCTIONS),
    (Kind::Scalar, patterns::FUNCTIONS),
    (Kind::Scalar, text::FUNCTIONS),
    (Kind::Scalar, time::FUNCTIONS),
    (Kind::Scalar, time_arithmetic::FUNCTIONS),
    (Kind::Aggregate, aggregates::FUNCTIONS),
    (Kind::Window, windows::FUNCTIONS),
];

/// The names that both Spark and DataFusion have, and that are not in the table. DataFusion's may mean something else.
pub(super) const REFUSED: &str = "acosh arrays_zip asinh atanh input_file_name percentile_cont range regexp_instr regr_avgx \
    regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy version";

static BY_NAME: LazyLock<HashMap<&str, (Kind, &Function)>> = LazyLock::new(|| {
    let functions =
        TABLE.iter().flat_map(|(kind, functions)| functions.iter().map(|function| (*kind, function)));
    functions.flat_map(|entry| entry.1.names.split(", ").map(move |name| (name, entry))).collect()
});

/// The kind of the function that users can call by this name.
pub(super) fn kind_of(name: &str) -> Option<Kind> {
    BY_NAME.get(name).map(|(kind, _)| *kind).filter(|kind| *kind != Kind::Operator)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let named = BY_NAME.keys().copied().filter(|name| kind_of(name).is_some());
    named.chain(LAMBDAS.iter().map(|(name, _)| *name))
}
