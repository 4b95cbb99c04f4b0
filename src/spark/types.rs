//! Spark's types as Arrow's, and the type in which two of them meet.

use arrow::datatypes::DataType::{
    self, Boolean, Date32, Decimal128, Duration, Float32, Float64, Int8, Int16, Int32, Int64, Interval, List,
    Map, Null, Struct, Timestamp, Utf8,
};
use arrow::datatypes::{Field, FieldRef, IntervalUnit, TimeUnit};
use lakeshift_core::delta::schema::{from_arrow, is_variant, to_arrow, type_name};

use crate::error::{Result, error};

pub(crate) const MOST_DIGITS: i32 = 38;

pub(crate) const LOCAL_TIME: DataType = Timestamp(TimeUnit::Microsecond, None);

// Spark has a type for each range of an interval's fields. These four keep apart the ones that act differently.
/// Any interval of years and months.
pub(crate) const MONTHS: DataType = Interval(IntervalUnit::YearMonth);
/// `INTERVAL DAY`. Added to a date, it gives a date.
pub(crate) const DAYS: DataType = Interval(IntervalUnit::DayTime);
/// `INTERVAL DAY TO SECOND`, the difference of two timestamps.
pub(crate) const SPAN: DataType = Duration(TimeUnit::Microsecond);
/// Every other interval from days to seconds.
pub(crate) const PART_OF_SPAN: DataType = Interval(IntervalUnit::MonthDayNano);

pub(crate) fn instant() -> DataType {
    Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub(crate) fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub(crate) fn map_of(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    Map(Field::new_struct("entries", pair, false).into(), false)
}

/// The type of a list's elements, those of a map's keys and values, or those of a struct's fields.
pub(crate) fn children(kind: &DataType) -> Vec<DataType> {
    match kind {
        List(item) => vec![item.data_type().clone()],
        Map(entries, _) => children(entries.data_type()),
        Struct(fields) => fields.iter().map(|field| field.data_type().clone()).collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn with_children(kind: &DataType, children: Vec<DataType>) -> DataType {
    match (kind, &children[..]) {
        (List(_), [item]) => list_of(item.clone()),
        (Map(_, _), [key, value]) => map_of(key.clone(), value.clone()),
        (Struct(fields), _) if !is_variant(fields) => {
            let retyped = |(field, kind): (&FieldRef, _)| {
                field.as_ref().clone().with_data_type(kind).with_nullable(true)
            };
            Struct(fields.iter().zip(children).map(retyped).collect())
        }
        _ => kind.clone(),
    }
}

/// The one Arrow type that stands here for all that Spark would read alike. One that Spark lacks stays.
pub(crate) fn canonical(kind: &DataType) -> DataType {
    match kind {
        DataType::Dictionary(_, values) => canonical(values),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) | DataType::ListView(item) => {
            list_of(canonical(item.data_type()))
        }
        List(_) | Map(_, _) | Struct(_) => {
            with_children(kind, children(kind).iter().map(canonical).collect())
        }
        Duration(_) => SPAN,
        _ => from_arrow(kind).and_then(|delta| to_arrow(&delta, None).ok()).unwrap_or_else(|| kind.clone()),
    }
}

/// A type as Spark spells it.
pub(crate) fn name(kind: &DataType) -> String {
    let names: Vec<_> = children(kind).iter().map(name).collect();
    match kind {
        Null => "void".into(),
        List(_) => format!("array<{}>", names.join(",")),
        Map(_, _) => format!("map<{}>", names.join(",")),
        Struct(fields) if !is_variant(fields) => {
            let fields = fields.iter().zip(names).map(|(field, kind)| format!("{}:{kind}", field.name()));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        _ if *kind == DAYS => "interval day".into(),
        _ if *kind == SPAN => "interval day to second".into(),
        Interval(_) => "interval".into(),
        _ => from_arrow(kind).map_or_else(|| kind.to_string(), |delta| type_name(&delta)),
    }
}

pub(crate) fn is_time(kind: &DataType) -> bool {
    matches!(kind, Date32 | Timestamp(_, _))
}

/// Whether it is an interval from days to seconds.
pub(crate) fn is_span(kind: &DataType) -> bool {
    [DAYS, SPAN, PART_OF_SPAN].contains(kind)
}

pub(crate) fn is_interval(kind: &DataType) -> bool {
    matches!(kind, Interval(_) | Duration(_))
}

/// Whether its values can be compared.
pub(crate) fn has_order(kind: &DataType) -> bool {
    let is_opaque = matches!(kind, Map(_, _)) || matches!(kind, Struct(fields) if is_variant(fields));
    !is_opaque && children(kind).iter().all(has_order)
}

/// The precision and scale of a decimal, or of the decimal that holds a whole number's type.
pub(crate) fn digits(kind: &DataType) -> Option<(i32, i32)> {
    Some(match kind {
        Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        Int8 => (3, 0),
        Int16 => (5, 0),
        Int32 => (10, 0),
        Int64 => (20, 0),
        _ => return None,
    })
}

pub(crate) fn scale(kind: &DataType) -> i32 {
    digits(kind).map_or(0, |(_, scale)| scale)
}

pub(crate) fn decimal(precision: i32, scale: i32) -> DataType {
    Decimal128(precision.clamp(1, MOST_DIGITS) as u8, scale.clamp(0, MOST_DIGITS) as i8)
}

/// The type in which two values are compared, or stand in one column.
pub(crate) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    let either = |kind: &DataType| a == kind || b == kind;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) => match other {
            _ if other.is_integer() => Int64,
            _ if other.is_numeric() => Float64,
            Boolean | DataType::Binary | Date32 | Timestamp(_, _) => other.clone(),
            // Spark lacks these, and DataFusion reads their literals from text.
            DataType::Time32(_) | DataType::Time64(_) => other.clone(),
            _ => return None,
        },
        _ if a.is_integer() && b.is_integer() => {
            if a.primitive_width() > b.primitive_width() {
                a.clone()
            } else {
                b.clone()
            }
        }
        (Float32 | Float64, other) | (other, Float32 | Float64) if other.is_numeric() => Float64,
        _ if let (Some((p1, s1)), Some((p2, s2))) = (digits(a), digits(b)) => {
            // Where the digits do not all fit, those before the point are kept.
            let whole = (p1 - s1).max(p2 - s2);
            decimal(whole + s1.max(s2), s1.max(s2).min(MOST_DIGITS - whole))
        }
        _ if is_time(a) && is_time(b) => {
            if either(&instant()) {
                instant()
            } else {
                LOCAL_TIME
            }
        }
        _ if is_span(a) && is_span(b) => {
            if either(&SPAN) {
                SPAN
            } else {
                PART_OF_SPAN
            }
        }
        (Struct(x), Struct(y)) if x.len() != y.len() || is_variant(x) || is_variant(y) => return None,
        (List(_), List(_)) | (Map(_, _), Map(_, _)) | (Struct(_), Struct(_)) => {
            let pairs = children(a).into_iter().zip(children(b));
            with_children(a, pairs.map(|(a, b)| wider(&a, &b)).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The same in `VALUES` and in the functions of arrays, where Spark has kept its rules from before ANSI mode: a float
/// stays one beside a whole number, and a string mixes with nothing. With `is_tight`, a decimal does not grow either.
pub(crate) fn wider_as_of_old(a: &DataType, b: &DataType, is_tight: bool) -> Option<DataType> {
    let kind = wider(a, b)?;
    let either = |is: fn(&DataType) -> bool| is(a) || is(b);
    match (a, b) {
        _ if a == b || either(DataType::is_null) => Some(kind),
        (Utf8, _) | (_, Utf8) => None,
        (Float32, other) | (other, Float32) if other.is_integer() => Some(Float32),
        _ if is_tight && either(DataType::is_decimal) => {
            Some(kind).filter(|kind| either(DataType::is_integer) && (kind == a || kind == b))
        }
        _ => {
            let pairs = children(a).into_iter().zip(children(b));
            Some(with_children(
                &kind,
                pairs.map(|(a, b)| wider_as_of_old(&a, &b, is_tight)).collect::<Option<_>>()?,
            ))
        }
    }
}

/// [`wider`] for any number of types. `what` is the subject of the error's sentence.
pub(crate) fn widest<'a>(what: &str, kinds: impl IntoIterator<Item = &'a DataType>) -> Result<DataType> {
    widest_by(wider, what, kinds)
}

pub(crate) fn widest_by<'a>(
    rule: impl Fn(&DataType, &DataType) -> Option<DataType>,
    what: &str,
    kinds: impl IntoIterator<Item = &'a DataType>,
) -> Result<DataType> {
    kinds.into_iter().try_fold(Null, |so_far, kind| {
        rule(&so_far, kind).ok_or_else(|| {
            let (a, b) = (name(&so_far), name(kind));
            error!(InvalidQuery, "{what} cannot mix the types {a} and {b}. Give them one type with CAST.")
        })
    })
}
