//! One row's value, as functions that work row by row see it.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, ListArray, MapArray, NullArray,
    PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalDayTime, IntervalDayTimeType, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, IntervalYearMonthType, TimeUnit, TimestampMicrosecondType,
};

use super::calendar::DAY;
use super::types;
use crate::error::{Error, Result, bail, error};

/// The most bytes or elements that one of Arrow's arrays holds.
const LARGEST_BATCH: usize = i32::MAX as usize;

/// The type is known from elsewhere, so many types share a variant.
#[derive(Clone, Debug, Default)]
pub(crate) enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    /// Also a date in days, an interval in months, and a timestamp or any other interval in microseconds.
    Int(i64),
    Float(f64),
    /// A decimal's digits, without its point.
    Digits(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Also a struct's fields, and a map's pairs.
    List(Vec<Value<'a>>),
}

/// A function's arguments have the types that it asked for, so these need not fail.
impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn bool(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn int(&self) -> i64 {
        if let Self::Int(value) = self { *value } else { 0 }
    }

    pub fn float(&self) -> f64 {
        if let Self::Float(value) = self { *value } else { 0.0 }
    }

    /// Of a decimal or a whole number.
    pub fn digits(&self) -> i128 {
        if let Self::Digits(value) = self { *value } else { self.int().into() }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    pub fn items(&self) -> &[Value<'a>] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Spark's order: `NULL` is first, `NaN` is last, and the two zeros are one.
    pub fn compare(&self, other: &Value<'_>) -> Ordering {
        match (self, other) {
            (Self::Null, _) | (_, Value::Null) => other.is_null().cmp(&self.is_null()),
            (Self::Bool(a), _) => a.cmp(&other.bool()),
            (Self::Int(_) | Self::Digits(_), _) => self.digits().cmp(&other.digits()),
            (Self::Float(a), _) => {
                a.partial_cmp(&other.float()).unwrap_or_else(|| a.is_nan().cmp(&other.float().is_nan()))
            }
            (Self::Text(_) | Self::Bytes(_), _) => self.bytes().cmp(other.bytes()),
            (Self::List(items), _) => {
                let mut orders = items.iter().zip(other.items()).map(|(a, b)| a.compare(b));
                orders.find(|order| order.is_ne()).unwrap_or(items.len().cmp(&other.items().len()))
            }
        }
    }

    /// Fails if a number is out of its type's range.
    pub fn fit(self, kind: &DataType) -> Result<Self> {
        let fits = match (&self, kind) {
            (Self::Int(value), DataType::Int8) => i8::try_from(*value).is_ok(),
            (Self::Int(value), DataType::Int16) => i16::try_from(*value).is_ok(),
            (
                Self::Int(value),
                DataType::Int32 | DataType::Date32 | DataType::Interval(IntervalUnit::YearMonth),
            ) => i32::try_from(*value).is_ok(),
            (Self::Digits(value), DataType::Decimal128(precision, _)) => {
                value.unsigned_abs() < 10_u128.pow((*precision).into())
            }
            _ => true,
        };
        if fits { Ok(self) } else { Err(overflow(kind)) }
    }
}

pub(crate) fn overflow(kind: &DataType) -> Error {
    error!(QueryFailed, "A value overflows the type {}. Use a wider type.", types::name(kind))
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.compare(other).is_eq()
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),* $(,)?) => {
        $(impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

value_from!(
    bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, i128 => Digits, String => Text,
    Vec<u8> => Bytes, Vec<Value<'a>> => List,
);

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

pub(crate) type Reader<'a> = Box<dyn Fn(usize) -> Value<'a> + 'a>;

/// Gives the value in each row of an array.
pub(crate) fn reader(array: &dyn Array) -> Result<Reader<'_>> {
    fn of<'a, T: ArrowPrimitiveType>(array: &'a dyn Array, value: fn(T::Native) -> Value<'a>) -> Reader<'a> {
        let values = array.as_primitive::<T>().values();
        Box::new(move |row| value(values[row]))
    }
    fn ranges<'a>(offsets: &'a [i32], item: Reader<'a>) -> Reader<'a> {
        Box::new(move |row| (offsets[row] as usize..offsets[row + 1] as usize).map(&item).collect())
    }
    let read: Reader<'_> = match array.data_type() {
        DataType::Null => Box::new(|_| Value::Null),
        DataType::Boolean => Box::new(|row| array.as_boolean().value(row).into()),
        DataType::Int8 => of::<Int8Type>(array, |value| Value::Int(value.into())),
        DataType::Int16 => of::<Int16Type>(array, |value| Value::Int(value.into())),
        DataType::Int32 => of::<Int32Type>(array, Value::from),
        DataType::Int64 => of::<Int64Type>(array, Value::from),
        DataType::Float32 => of::<Float32Type>(array, |value| Value::Float(value.into())),
        DataType::Float64 => of::<Float64Type>(array, Value::from),
        DataType::Decimal128(_, _) => of::<Decimal128Type>(array, Value::from),
        DataType::Date32 => of::<Date32Type>(array, Value::from),
        DataType::Timestamp(TimeUnit::Microsecond, _) => of::<TimestampMicrosecondType>(array, Value::from),
        DataType::Duration(TimeUnit::Microsecond) => of::<DurationMicrosecondType>(array, Value::from),
        DataType::Interval(IntervalUnit::YearMonth) => of::<IntervalYearMonthType>(array, Value::from),
        DataType::Interval(IntervalUnit::DayTime) => {
            of::<IntervalDayTimeType>(array, |span| micros(span.days, i64::from(span.milliseconds) * 1000))
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            if array.as_primitive::<IntervalMonthDayNanoType>().iter().flatten().any(|span| span.months != 0)
            {
                bail!(Unsupported, "An interval cannot mix months with days. Add them one after the other.");
            }
            of::<IntervalMonthDayNanoType>(array, |span| micros(span.days, span.nanoseconds / 1000))
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            Box::new(|row| Value::Text(texts.value(row).into()))
        }
        DataType::Binary => {
            let bytes = array.as_binary::<i32>();
            Box::new(|row| Value::Bytes(bytes.value(row).into()))
        }
        DataType::List(_) => {
            ranges(array.as_list().value_offsets(), reader(array.as_list::<i32>().values())?)
        }
        DataType::Map(_, _) => ranges(array.as_map().value_offsets(), reader(array.as_map().entries())?),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| reader(field));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |row| fields.iter().map(|field| field(row)).collect())
        }
        other => return Err(foreign(other)),
    };
    Ok(match array.nulls() {
        Some(nulls) => Box::new(move |row| if nulls.is_null(row) { Value::Null } else { read(row) }),
        None => read,
    })
}

fn micros<'a>(days: i32, rest: i64) -> Value<'a> {
    i64::from(days).saturating_mul(DAY).saturating_add(rest).into()
}

fn foreign(kind: &DataType) -> Error {
    error!(Unsupported, "Spark has no type like {kind}, so its functions do not take one. Use CAST.")
}

/// Arrow sorts a `NaN` by its sign, which the processor picks.
pub(crate) fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

/// An array of values that [fit](Value::fit) their type.
pub(crate) fn build(kind: &DataType, values: &[&Value<'_>]) -> Result<ArrayRef> {
    fn of<T: ArrowPrimitiveType>(
        kind: &DataType,
        values: &[&Value<'_>],
        native: fn(&Value<'_>) -> T::Native,
    ) -> ArrayRef {
        let natives = values.iter().map(|value| native(value)).collect();
        Arc::new(PrimitiveArray::<T>::new(natives, nulls(values)).with_data_type(kind.clone()))
    }
    fn nulls(values: &[&Value<'_>]) -> Option<NullBuffer> {
        Some(values.iter().map(|value| !value.is_null()).collect())
            .filter(|nulls: &NullBuffer| nulls.null_count() > 0)
    }
    if values.iter().map(|value| value.bytes().len() + value.items().len()).sum::<usize>() > LARGEST_BATCH {
        bail!(LimitExceeded, "The values of one batch pass 2 GB. Lower datafusion.execution.batch_size.");
    }
    let known = || values.iter().map(|value| Some(value).filter(|value| !value.is_null()));
    let offsets = || OffsetBuffer::from_lengths(values.iter().map(|value| value.items().len()));
    let items = |kind| build(kind, &values.iter().flat_map(|value| value.items()).collect::<Vec<_>>());
    Ok(match kind {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => Arc::new(known().map(|value| Some(value?.bool())).collect::<BooleanArray>()),
        DataType::Int8 => of::<Int8Type>(kind, values, |value| value.int() as i8),
        DataType::Int16 => of::<Int16Type>(kind, values, |value| value.int() as i16),
        DataType::Int32 => of::<Int32Type>(kind, values, |value| value.int() as i32),
        DataType::Int64 => of::<Int64Type>(kind, values, |value| value.int()),
        DataType::Float32 => of::<Float32Type>(kind, values, |value| one_nan(value.float()) as f32),
        DataType::Float64 => of::<Float64Type>(kind, values, |value| one_nan(value.float())),
        DataType::Decimal128(_, _) => of::<Decimal128Type>(kind, values, |value| value.digits()),
        DataType::Date32 => of::<Date32Type>(kind, values, |value| value.int() as i32),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            of::<TimestampMicrosecondType>(kind, values, |value| value.int())
        }
        DataType::Duration(TimeUnit::Microsecond) => {
            of::<DurationMicrosecondType>(kind, values, |value| value.int())
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            of::<IntervalYearMonthType>(kind, values, |value| value.int() as i32)
        }
        DataType::Interval(IntervalUnit::DayTime) => of::<IntervalDayTimeType>(kind, values, |value| {
            IntervalDayTime::new((value.int() / DAY) as i32, 0)
        }),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            of::<IntervalMonthDayNanoType>(kind, values, |value| {
                IntervalMonthDayNano::new(0, (value.int() / DAY) as i32, value.int() % DAY * 1000)
            })
        }
        DataType::Utf8 => Arc::new(known().map(|value| Some(value?.text())).collect::<StringArray>()),
        DataType::Binary => Arc::new(known().map(|value| Some(value?.bytes())).collect::<BinaryArray>()),
        DataType::List(item) => {
            Arc::new(ListArray::try_new(item.clone(), offsets(), items(item.data_type())?, nulls(values))?)
        }
        DataType::Map(entries, _) => {
            let pairs = items(entries.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(entries.clone(), offsets(), pairs, nulls(values), false)?)
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().enumerate().map(|(index, field)| {
                let column = values.iter().map(|value| value.items().get(index).unwrap_or(&Value::Null));
                build(field.data_type(), &column.collect::<Vec<_>>())
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls(values), values.len())?)
        }
        other => return Err(foreign(other)),
    })
}
