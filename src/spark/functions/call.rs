//! A call whose arguments have the types that its function takes, and the ways to compute it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ScalarUDF};
use lakeshift_core::zone::Zone;

use super::{BY_NAME, Clauses};
use crate::error::{Error, Result, bail, error};
use crate::spark::cast::Caster;
use crate::spark::kernel::Kernel;
use crate::spark::term::Term;
use crate::spark::value::Value;
use crate::spark::{Session, types};

/// What a function takes in one place. An argument of another type is cast, where Spark would do that unasked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Takes {
    Any,
    Bool,
    Int,
    Long,
    Double,
    /// Of any type. Text becomes a double.
    Number,
    Text,
    Bytes,
    TextOrBytes,
    Date,
    Instant,
    /// A timestamp with or without a zone.
    Time,
    List,
    Map,
    /// Not an argument: those after it may be left out.
    Optional,
    /// Not an argument: the one before it may be repeated.
    More,
}

impl Takes {
    fn accept(self, given: &DataType) -> Option<DataType> {
        use DataType::{Binary, Boolean, Date32, Float64, Int32, Int64, Null, Timestamp, Utf8};

        let loose = matches!(given, Null | Utf8);
        let (number, time) = (loose || given.is_numeric(), loose || types::is_time(given));
        Some(match (self, given) {
            (Self::Any, _)
            | (Self::TextOrBytes, Binary)
            | (Self::Time, Timestamp(_, _))
            | (Self::List, DataType::List(_))
            | (Self::Map, DataType::Map(_, _)) => given.clone(),
            (Self::Number, _) if given.is_numeric() => given.clone(),
            (Self::Bool, _) if loose || *given == Boolean => Boolean,
            (Self::Int, _) if number => Int32,
            (Self::Long, _) if number => Int64,
            (Self::Double | Self::Number, _) if number => Float64,
            (Self::Text | Self::TextOrBytes, _) if !given.is_nested() => Utf8,
            (Self::Bytes, _) if loose || *given == Binary => Binary,
            (Self::Date, _) if time => Date32,
            (Self::Instant | Self::Time, _) if time => types::instant(),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Binder<'a> {
    pub session: &'a Session,
    pub columns: &'a DFSchema,
}

impl Binder<'_> {
    pub fn terms(self, expressions: impl IntoIterator<Item = Expr>) -> Result<Vec<Term>> {
        expressions.into_iter().map(|expression| Term::of(expression, self.columns)).collect()
    }

    pub fn cast(self, value: Term, to: &DataType) -> Result<Term> {
        Caster { zone: self.session.zone, lenient: false }.cast(value, to)
    }

    pub fn cast_all(self, values: impl IntoIterator<Item = Term>, to: &DataType) -> Result<Vec<Term>> {
        values.into_iter().map(|value| self.cast(value, to)).collect()
    }

    pub fn call(self, name: &str, arguments: Vec<Term>) -> Result<Term> {
        self.call_with(name, arguments, Clauses::default())
    }

    pub fn call_with(self, name: &str, arguments: Vec<Term>, clauses: Clauses) -> Result<Term> {
        let Some((_, function)) = BY_NAME.get(name) else {
            bail!(Unsupported, "lakeshift does not support the operator {name}.");
        };
        let places: Vec<_> =
            function.takes.iter().filter(|takes| !matches!(takes, Takes::Optional | Takes::More)).collect();
        let least = function.takes.iter().position(|takes| *takes == Takes::Optional).unwrap_or(places.len());
        let most = Some(places.len()).filter(|_| !function.takes.contains(&Takes::More));
        if arguments.len() < least || most.is_some_and(|most| arguments.len() > most) {
            let count = match most {
                None => format!("at least {least}"),
                Some(most) if most == least => least.to_string(),
                Some(most) => format!("{least} to {most}"),
            };
            bail!(InvalidQuery, "{name} takes {count} arguments here, but has {}.", arguments.len());
        }
        let coerced = arguments.into_iter().enumerate().map(|(index, argument)| {
            let Some(kind) = places[index.min(places.len() - 1)].accept(&argument.kind) else {
                let (given, place) = (types::name(&argument.kind), index + 1);
                bail!(InvalidQuery, "{name} cannot take the type {given} as its argument {place}. Use CAST.");
            };
            self.cast(argument, &kind)
        });
        let args = coerced.collect::<Result<_>>()?;
        let name = function.names.split(", ").next().unwrap_or_default();
        Ok(match (function.bind)(Call { name, args, clauses, binder: self })? {
            Term { expr: Expr::Literal(value, _), kind: _ } if name != "number" => Term::computed(value),
            other => other,
        })
    }
}

pub(super) struct Call<'a> {
    pub name: &'static str,
    pub args: Vec<Term>,
    pub clauses: Clauses,
    pub binder: Binder<'a>,
}

impl Call<'_> {
    pub fn zone(&self) -> Zone {
        self.binder.session.zone
    }

    pub fn kind(&self, index: usize) -> DataType {
        self.args[index].kind.clone()
    }

    /// Takes the first arguments out. The table has checked that there are so many.
    pub fn take<const N: usize>(&mut self) -> [Term; N] {
        std::array::from_fn(|_| self.args.remove(0))
    }

    /// Gives the argument in a place a value, if it was left out.
    pub fn or(mut self, index: usize, value: impl Into<ScalarValue>) -> Self {
        if self.args.len() == index {
            self.args.push(Term::literal(value));
        }
        self
    }

    pub fn cast(mut self, index: usize, to: &DataType) -> Result<Self> {
        let argument = self.binder.cast(self.args.remove(index), to)?;
        self.args.insert(index, argument);
        Ok(self)
    }

    pub fn cast_all(self, to: &DataType) -> Result<Self> {
        Ok(Self { args: self.binder.cast_all(self.args, to)?, ..self })
    }

    /// Gives all arguments one type.
    pub fn unify(self) -> Result<Self> {
        let kind = types::widest(self.name, self.args.iter().map(|argument| &argument.kind))?;
        self.cast_all(&kind)
    }

    /// The same arguments, for another function.
    pub fn forward(self, name: &str) -> Result<Term> {
        self.binder.call_with(name, self.args, self.clauses)
    }

    pub fn wrong_types(&self) -> Error {
        let names: Vec<_> = self.args.iter().map(|argument| types::name(&argument.kind)).collect();
        error!(InvalidQuery, "{} cannot take the types ({}). Use CAST.", self.name, names.join(", "))
    }

    pub fn needs_order(&self, kind: &DataType) -> Result<()> {
        if !types::has_order(kind) {
            bail!(InvalidQuery, "{} cannot compare values of type {}.", self.name, types::name(kind));
        }
        Ok(())
    }

    /// The number in a place that must not vary, or `None` for `NULL`.
    pub fn constant_int(&self, index: usize) -> Result<Option<i32>> {
        match self.args[index].constant() {
            Some(ScalarValue::Int32(value)) => Ok(*value),
            _ => bail!(
                InvalidQuery,
                "The argument {} of {} must be a constant whole number.",
                index + 1,
                self.name
            ),
        }
    }

    /// Computes the call with one of DataFusion's or datafusion-spark's functions.
    pub fn library(self, function: Arc<ScalarUDF>, kind: DataType) -> Result<Term> {
        let call = function.call(self.args.into_iter().map(|argument| argument.expr).collect());
        Ok(Term::of(call, self.binder.columns)?.plainly_as(&kind))
    }

    /// Computes it row by row. Where an argument is `NULL`, so is the result.
    pub fn rows(
        self,
        kind: DataType,
        function: impl for<'a> Fn(&[Value<'a>]) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Term> {
        self.rows_with_nulls(kind, move |row| match row.iter().any(Value::is_null) {
            true => Ok(Value::Null),
            false => function(row),
        })
    }

    /// A function whose name starts with `try_` gives `NULL` where it would fail.
    pub fn rows_with_nulls(
        self,
        kind: DataType,
        function: impl for<'a> Fn(&[Value<'a>]) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Term> {
        let kernel = Kernel::of_rows(self.name, kind, self.is_lenient(), function);
        Ok(kernel.call(self.args))
    }

    pub fn is_lenient(&self) -> bool {
        self.name.starts_with("try_")
    }
}

/// What a function makes of a pattern or a name: once if that is constant, and else in each row.
pub(super) struct Prepared<T> {
    constant: Option<T>,
    prepare: fn(&str) -> Result<T>,
}

impl<T> Prepared<T> {
    pub fn new(argument: &Term, prepare: fn(&str) -> Result<T>) -> Result<Self> {
        Ok(Self { constant: argument.constant_text().map(prepare).transpose()?, prepare })
    }

    pub fn with<R>(&self, argument: &Value<'_>, apply: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        match &self.constant {
            Some(constant) => apply(constant),
            None => apply(&(self.prepare)(argument.text())?),
        }
    }
}
