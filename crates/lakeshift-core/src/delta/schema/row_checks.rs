//! What a schema demands of the rows that are written under it, short of evaluating SQL.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null, max, min};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};

use super::{DataType, PrimitiveType, StructField, type_name, types_in};
use crate::delta::{Column, Lengths, TableSchema};
use crate::error::{Result, bail};

/// Years 1 to 9999, in days since 1970: what the log's dates and timestamps can spell.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// Refuses the types that no data file of ours may hold.
pub fn check_writable(schema: &TableSchema) -> Result<()> {
    let is_writable = |data_type: &DataType| match data_type {
        DataType::Array(_) | DataType::Map(_) => {
            types_in(data_type).into_iter().all(|inner| *inner != DataType::VOID)
        }
        DataType::Struct(fields) => fields.fields().any(|field| field.data_type != DataType::VOID),
        DataType::Primitive(PrimitiveType::IntervalDayTime | PrimitiveType::IntervalYearMonth) => false,
        DataType::Primitive(_) | DataType::Variant(_) => true,
    };
    for Column { field: StructField { name, data_type, .. }, .. } in &schema.columns {
        if !types_in(data_type).into_iter().all(is_writable) {
            let data_type = type_name(data_type);
            bail!(UnsupportedForWrite, "lakeshift cannot write the column {name} of type {data_type}.");
        }
    }
    Ok(())
}

/// Enforces `NOT NULL` and declared lengths at every depth, and the range of dates.
pub(crate) fn check_rows(schema: &TableSchema, columns: &[ArrayRef]) -> Result<()> {
    let mut columns = schema.columns.iter().zip(columns);
    columns.try_for_each(|(column, values)| {
        check(values, &column.field.data_type, column.field.nullable, &column.lengths, column.name())
    })
}

fn check(
    values: &ArrayRef,
    data_type: &DataType,
    nullable: bool,
    lengths: &Lengths,
    name: &str,
) -> Result<()> {
    let nulls = values.logical_null_count();
    if nulls > 0 && !nullable {
        bail!(
            NotNullViolated,
            "The column {name} is NOT NULL, and a row has no value for it. Nothing was written."
        );
    }
    if let (Lengths::Char(most) | Lengths::Varchar(most), Some(texts)) =
        (lengths, values.as_string_opt::<i32>())
        && let Some(length) =
            texts.iter().flatten().map(|text| text.chars().count()).find(|length| length > most)
    {
        bail!(
            CheckViolated,
            "The length of {name} is at most {most}, and a row has {length} characters for it. Nothing was written."
        );
    }
    // What lies under a null parent is not a value.
    let present = || if nulls > 0 { filter(values, &is_not_null(values)?) } else { Ok(values.clone()) };
    let used = |children: &ArrayRef, offsets: &[i32]| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        children.slice(first, last - first)
    };
    let check_child = |index: usize, part: &str, values: &ArrayRef, data_type: &DataType, nullable: bool| {
        check(values, data_type, nullable, lengths.child(index), &format!("{name}.{part}"))
    };
    let days = match data_type {
        DataType::Struct(fields) => {
            let present = present()?;
            let mut children = fields.fields().zip(present.as_struct().columns()).enumerate();
            return children.try_for_each(|(index, (field, child))| {
                check_child(index, &field.name, child, &field.data_type, field.nullable)
            });
        }
        DataType::Array(array) => {
            let present = present()?;
            let list = present.as_list::<i32>();
            let elements = used(list.values(), list.value_offsets());
            return check_child(0, "element", &elements, &array.element_type, array.contains_null);
        }
        DataType::Map(types) => {
            let present = present()?;
            let map = present.as_map();
            check_child(0, "key", &used(map.keys(), map.value_offsets()), &types.key_type, false)?;
            let values = used(map.values(), map.value_offsets());
            return check_child(1, "value", &values, &types.value_type, types.value_contains_null);
        }
        DataType::Primitive(PrimitiveType::Date) => {
            let dates = values.as_primitive::<Date32Type>();
            [min(dates), max(dates)].map(|day| day.map(i64::from))
        }
        DataType::Primitive(PrimitiveType::Timestamp | PrimitiveType::TimestampNtz) => {
            let times = values.as_primitive::<TimestampMicrosecondType>();
            [min(times), max(times)].map(|time| time.map(|time| time.div_euclid(MICROSECONDS_A_DAY)))
        }
        DataType::Primitive(_) | DataType::Variant(_) => return Ok(()),
    };
    if days.iter().flatten().any(|day| !DAYS.contains(day)) {
        bail!(
            QueryFailed,
            "A value of the column {name} is outside the years 1 to 9999. Nothing was written."
        );
    }
    Ok(())
}
