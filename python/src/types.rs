//! Where Python's libraries and lakeshift mean different things by an Arrow type.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMicrosecondType, FieldRef, IntervalDayTimeType, IntervalUnit, Schema,
    TimeUnit,
};
use arrow::error::ArrowError;
use lakeshift::ErrorClass;

type Result<T> = std::result::Result<T, ArrowError>;

/// A value that does not fit is an error, and no null.
pub fn cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// To DataFusion, a timestamp without a zone is an instant unless it counts microseconds.
pub fn coming_in(batch: &RecordBatch) -> lakeshift::Result<RecordBatch> {
    map_columns(batch, &|values| match values.data_type() {
        DataType::Timestamp(_, zone) => {
            let micros = cast(&values, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            match *cast(&micros, values.data_type())? == *values {
                true => Ok(micros),
                false => Err(ArrowError::CastError(
                    "it has nanoseconds, and SQL only microseconds. Round it".into(),
                )),
            }
        }
        DataType::Decimal128(digits, _) => values
            .as_primitive::<Decimal128Type>()
            .validate_decimal_precision(*digits)
            .map(|()| values.clone()),
        _ => Ok(values),
    })
}

/// DuckDB takes the days of this interval for milliseconds, and pandas and Polars do not know it.
pub fn going_out(batch: &RecordBatch) -> lakeshift::Result<RecordBatch> {
    map_columns(batch, &|values| match values.data_type() {
        DataType::Interval(IntervalUnit::DayTime) => {
            let micros = values
                .as_primitive::<IntervalDayTimeType>()
                .try_unary::<_, DurationMicrosecondType, _>(|span| {
                    let millis = i64::from(span.days) * 86_400_000 + i64::from(span.milliseconds);
                    millis
                        .checked_mul(1000)
                        .ok_or_else(|| ArrowError::CastError("an interval is too long".into()))
                });
            Ok(Arc::new(micros?))
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            cast(&values, &DataType::Interval(IntervalUnit::MonthDayNano))
        }
        _ => Ok(values),
    })
}

/// The numbers in such a column mean something only to the library that made it.
pub fn refuse_private(schema: &Schema) -> lakeshift::Result<()> {
    for field in schema.flattened_fields() {
        if let Some(kind) = field.extension_type_name().filter(|kind| kind.starts_with("pandas.")) {
            let message = format!(
                "The column {} has the type {kind}, which SQL lacks. Cast it to another.",
                field.name()
            );
            return Err(ErrorClass::Unsupported.error(message).into());
        }
    }
    Ok(())
}

fn map_columns(
    batch: &RecordBatch,
    change: &dyn Fn(ArrayRef) -> Result<ArrayRef>,
) -> lakeshift::Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let refuse = |cause| {
            ErrorClass::InvalidArgument
                .error(format_args!("The column {} does not fit. {cause}.", field.name()))
        };
        let changed = map_leaves(values.to_data(), change).map_err(refuse)?;
        fields.push(retyped(field, &changed));
        columns.push(make_array(changed));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
}

fn map_leaves(values: ArrayData, change: &dyn Fn(ArrayRef) -> Result<ArrayRef>) -> Result<ArrayData> {
    let children = values
        .child_data()
        .iter()
        .map(|child| map_leaves(child.clone(), change))
        .collect::<Result<Vec<_>>>()?;
    let data_type = match (values.data_type(), &children[..]) {
        (_, []) => return Ok(change(make_array(values))?.to_data()),
        (DataType::Struct(fields), _) => DataType::Struct(
            fields.iter().zip(&children).map(|(field, child)| retyped(field, child)).collect(),
        ),
        (DataType::List(item), [child]) => DataType::List(retyped(item, child)),
        (DataType::LargeList(item), [child]) => DataType::LargeList(retyped(item, child)),
        (DataType::FixedSizeList(item, size), [child]) => {
            DataType::FixedSizeList(retyped(item, child), *size)
        }
        (DataType::Map(entries, sorted), [child]) => DataType::Map(retyped(entries, child), *sorted),
        (DataType::Dictionary(keys, _), [child]) => {
            DataType::Dictionary(keys.clone(), child.data_type().clone().into())
        }
        _ => return Ok(values),
    };
    if data_type == *values.data_type() {
        Ok(values)
    } else {
        values.into_builder().data_type(data_type).child_data(children).build()
    }
}

fn retyped(field: &FieldRef, values: &ArrayData) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
}
