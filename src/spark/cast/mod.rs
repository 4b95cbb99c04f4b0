//! `CAST` and `TRY_CAST`.

mod assign;
pub(crate) mod parse;
pub(crate) mod spell;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{
    self, Binary, Boolean, Date32, Decimal128, Float32, Float64, List, Map, Null, Struct, Timestamp, Utf8,
};
use datafusion::common::ScalarValue;
use lakeshift_core::delta::schema::is_variant;
use lakeshift_core::zone::Zone;

pub(crate) use self::assign::assign;
use super::calendar::{self, DAY, SECOND};
use super::decimal::{self, Rounding};
use super::kernel::{Kernel, is_sparks_too};
use super::term::Term;
use super::types::{self, DAYS, LOCAL_TIME, SPAN};
use super::value::{Value, overflow};
use crate::error::{Result, bail, error};

/// Converts a value that is not null.
type Conversion = Box<dyn for<'a> Fn(&Value<'a>) -> Result<Value<'a>> + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Caster {
    pub zone: Zone,
    /// Whether a value that cannot be converted becomes `NULL`.
    pub lenient: bool,
}

impl Caster {
    pub fn cast(self, value: Term, to: &DataType) -> Result<Term> {
        if value.kind.is_null() && value.constant().is_some() {
            return Term::null(to);
        }
        Ok(match self.kernel(&value.kind, to)? {
            Some(kernel) => kernel.call(vec![value]),
            None => value,
        })
    }

    /// `None` if there is nothing to do.
    fn kernel(self, from: &DataType, to: &DataType) -> Result<Option<Kernel>> {
        if from == to || self.is_plain(from, to) {
            return Ok((from != to).then(|| Kernel::plain_cast(to)));
        }
        let Some(convert) = self.conversion(from, to) else {
            bail!(
                InvalidQuery,
                "A value of type {} cannot be cast to {}.",
                types::name(from),
                types::name(to)
            );
        };
        let name = format!("{}as {}", if self.lenient { "try " } else { "" }, types::name(to));
        let kernel = Kernel::of_rows(&name, to.clone(), false, move |row| convert(&row[0]));
        Ok(Some(if self.lenient { kernel.harmless() } else { kernel }))
    }

    /// Whether Arrow's cast gives the same, and cannot fail.
    fn is_plain(self, from: &DataType, to: &DataType) -> bool {
        match (from, to) {
            (Null, _) => !to.is_nested(),
            (Utf8, Binary | DataType::Time32(_) | DataType::Time64(_)) | (Float32, Float64) => true,
            (_, Float32 | Float64) => from.is_integer(),
            (Date32, Timestamp(_, zone)) => zone.is_none() || self.zone == Zone::UTC,
            (Decimal128(_, _), _) if to.is_integer() => false,
            _ => types::digits(from)
                .zip(types::digits(to))
                .is_some_and(|((p1, s1), (p2, s2))| s1 <= s2 && p1 - s1 <= p2 - s2),
        }
    }

    /// `None` if Spark has no such cast. Unlike the parts that it is made of, this takes `NULL` too.
    fn conversion(self, from: &DataType, to: &DataType) -> Option<Conversion> {
        let convert = match (from, to) {
            _ if from == to || from.is_null() => conversion(|value| Ok(value.clone())),
            (_, Utf8) => {
                let spell = spell::speller(from, self.zone)?;
                conversion(move |value| spell(value).map(Value::from))
            }
            (Utf8, _) => self.of_text(to)?,
            (List(_) | Map(_, _) | Struct(_), _) => self.of_nested(from, to)?,
            _ if types::is_time(from) && types::is_time(to) => self.between_times(from, to),
            _ if types::is_span(from) && types::is_span(to) => conversion(|value| Ok(value.clone())),
            _ => of_number(from, to)?,
        };
        let to = to.clone();
        Some(conversion(move |value| match value {
            Value::Null => Ok(Value::Null),
            _ => match convert(value).and_then(|value| value.fit(&to)) {
                Err(cause) if self.lenient && is_sparks_too(&cause) => Ok(Value::Null),
                result => result,
            },
        }))
    }

    fn of_text(self, to: &DataType) -> Option<Conversion> {
        let read = parse::parser(to, self.zone)?;
        let to = to.clone();
        Some(conversion(move |value| {
            read(value.text()).ok_or_else(|| {
                let (text, to) = (value.text().chars().take(80).collect::<String>(), types::name(&to));
                error!(
                    QueryFailed,
                    "The text {text:?} is no {to}. Correct it, or use TRY_CAST to get NULL for it."
                )
            })
        }))
    }

    fn of_nested(self, from: &DataType, to: &DataType) -> Option<Conversion> {
        let (old, new) = (types::children(from), types::children(to));
        let is_opaque = |kind: &DataType| matches!(kind, Struct(fields) if is_variant(fields));
        let is_alike = std::mem::discriminant(from) == std::mem::discriminant(to) && old.len() == new.len();
        if !is_alike || is_opaque(from) || is_opaque(to) {
            return None;
        }
        let parts = old.iter().zip(&new).map(|(from, to)| self.conversion(from, to));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        fn each<'a>(parts: &[Conversion], value: &Value<'a>) -> Result<Value<'a>> {
            value.items().iter().zip(parts.iter().cycle()).map(|(item, convert)| convert(item)).collect()
        }
        Some(match from {
            Map(_, _) => conversion(move |map| {
                let pairs: Value<'_> =
                    map.items().iter().map(|pair| each(&parts, pair)).collect::<Result<_>>()?;
                match pairs.items().iter().any(|pair| pair.items()[0].is_null()) {
                    true => Err(error!(QueryFailed, "A cast would give a map a key that is NULL.")),
                    false => Ok(pairs),
                }
            }),
            _ => conversion(move |value| each(&parts, value)),
        })
    }

    fn between_times(self, from: &DataType, to: &DataType) -> Conversion {
        let (from, to) = (from.clone(), to.clone());
        conversion(move |value| {
            let local = match from {
                Date32 => calendar::midnight(value.int())?,
                _ if from == LOCAL_TIME => value.int(),
                _ => self.zone.to_local(value.int()),
            };
            Ok(Value::Int(match to {
                Date32 => local.div_euclid(DAY),
                _ if to == LOCAL_TIME => local,
                _ => self.zone.to_instant(local),
            }))
        })
    }
}

fn conversion(
    convert: impl for<'a> Fn(&Value<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
) -> Conversion {
    Box::new(convert)
}

/// Between numbers, and the types that count as one: booleans, instants and some intervals.
fn of_number(from: &DataType, to: &DataType) -> Option<Conversion> {
    let is_exact = types::digits(to).is_some();
    let (scale, number): (i32, for<'a> fn(&Value<'a>) -> Value<'a>) = match from {
        Boolean if to.is_numeric() => (0, |value| i64::from(value.bool()).into()),
        Timestamp(_, Some(_)) if to.is_integer() => (0, |time| time.int().div_euclid(SECOND).into()),
        Timestamp(_, Some(_)) if to.is_numeric() => (0, |time| (time.int() as f64 / SECOND as f64).into()),
        _ if *from == SPAN && is_exact => (6, |span| span.digits().into()),
        _ if *from == DAYS && is_exact => (0, |span| (span.int() / DAY).into()),
        _ if from.is_numeric() => (types::scale(from), |value| value.clone()),
        _ => return None,
    };
    if !to.is_numeric() && !matches!(to, Boolean | Timestamp(_, Some(_))) {
        return None;
    }
    let to = to.clone();
    Some(conversion(move |value| {
        let converted = match number(value) {
            Value::Float(value) => of_float(value, &to),
            // Spark makes up a time for a number that is too large.
            exact if to.is_temporal() => {
                Some(of_digits(exact.digits(), scale, &to).ok_or_else(calendar::out_of_range)?)
            }
            exact => of_digits(exact.digits(), scale, &to),
        };
        converted.ok_or_else(|| overflow(&to))
    }))
}

fn of_float<'a>(value: f64, to: &DataType) -> Option<Value<'a>> {
    let whole = |value: f64| (i64::MIN as f64..=i64::MAX as f64).contains(&value).then_some(value as i64);
    Some(match to {
        Boolean => (value != 0.0).into(),
        Float32 => f64::from(value as f32).into(),
        Float64 => value.into(),
        Decimal128(_, _) if !value.is_finite() => Value::Null,
        Decimal128(_, scale) => decimal::digits_at(&decimal::of_double(value)?, (*scale).into())?.into(),
        Timestamp(_, _) => whole(value * SECOND as f64)?.into(),
        _ => whole(value)?.into(),
    })
}

fn of_digits<'a>(digits: i128, scale: i32, to: &DataType) -> Option<Value<'a>> {
    let cut = |more| decimal::shift(decimal::wide(digits), more, Rounding::TowardsZero)?.to_i128();
    Some(match to {
        Boolean => (digits != 0).into(),
        Float32 => f64::from(decimal::text(digits, scale).parse::<f32>().ok()?).into(),
        Float64 => decimal::to_double(digits, scale).into(),
        Decimal128(_, new) => decimal::rescale(digits, scale, (*new).into())?.into(),
        Timestamp(_, _) => i64::try_from(cut(6 - scale)?).ok()?.into(),
        _ => i64::try_from(cut(-scale)?).ok()?.into(),
    })
}

/// The microseconds of the one time or text in an array, if it is one.
pub(crate) fn instant_of(value: &ArrayRef, zone: Zone) -> Option<i64> {
    let value = Term::literal(
        ScalarValue::try_from_array(value, 0).ok().filter(|_| !value.data_type().is_numeric())?,
    );
    match (Caster { zone, lenient: true })
        .cast(Term::typed(value.expr, value.kind), &types::instant())
        .ok()?
        .constant()?
    {
        ScalarValue::TimestampMicrosecond(micros, _) => *micros,
        _ => None,
    }
}
