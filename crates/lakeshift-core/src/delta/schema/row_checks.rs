//! What a schema demands of the rows that are written under it, short of evaluating SQL.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null, max, min};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};

use super::{DataType, PrimitiveType, type_name, visit_types};
use crate::delta::{Lengths, TableSchema};
use crate::error::{Result, bail};

/// Years 1 to 9999, in days since 1970: what the log's dates and timestamps can spell.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// Refuses the types that no data file of ours may hold.
pub fn check_writable(schema: &TableSchema) -> Result<()> {
    for column in &schema.columns {
        let mut writable = true;
        visit_types(&column.field.data_type, &mut |data_type| {
            let holds_void = |inner: &DataType| {
                let mut found = false;
                visit_types(inner, &mut |inner| found |= *inner == DataType::VOID);
                found
            };
            writable &= match data_type {
                DataType::Array(_) | DataType::Map(_) => !holds_void(data_type),
                DataType::Struct(fields) => fields.fields().any(|field| field.data_type != DataType::VOID),
                DataType::Primitive(PrimitiveType::IntervalDayTime | PrimitiveType::IntervalYearMonth) => {
                    false
                }
                DataType::Primitive(_) | DataType::Variant(_) => true,
            };
        });
        if !writable {
            let data_type = type_name(&column.field.data_type);
            bail!(
                UnsupportedForWrite,
                "lakeshift cannot write the column {} of type {data_type}.",
                column.name()
            );
        }
    }
    Ok(())
}

/// Enforces `NOT NULL` and declared lengths at every depth, and the range of dates.
pub fn check_rows(schema: &TableSchema, columns: &[ArrayRef]) -> Result<()> {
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
    let days = match data_type {
        DataType::Struct(fields) => {
            let present = present()?;
            let mut children = fields.fields().zip(present.as_struct().columns()).enumerate();
            return children.try_for_each(|(index, (field, child))| {
                check(
                    child,
                    &field.data_type,
                    field.nullable,
                    lengths.child(index),
                    &format!("{name}.{}", field.name),
                )
            });
        }
        DataType::Array(array) => {
            let present = present()?;
            let list = present.as_list::<i32>();
            return check(
                &used(list.values(), list.value_offsets()),
                &array.element_type,
                array.contains_null,
                lengths.child(0),
                &format!("{name}.element"),
            );
        }
        DataType::Map(types) => {
            let present = present()?;
            let map = present.as_map();
            check(
                &used(map.keys(), map.value_offsets()),
                &types.key_type,
                false,
                lengths.child(0),
                &format!("{name}.key"),
            )?;
            return check(
                &used(map.values(), map.value_offsets()),
                &types.value_type,
                types.value_contains_null,
                lengths.child(1),
                &format!("{name}.value"),
            );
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
