//! A statement's result is rows of a struct, whose fields are its columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::json::ReaderBuilder;
use lakeshift_core::clock::Millis;
use serde_json::{Map, Value, json};

use crate::error::Result;

/// A value that fills one column, or a struct of [`row!`], which fills one for each of its fields.
pub(crate) trait Columns: Send {
    fn declare(name: &str, columns: &mut Vec<Field>);
    fn write(self, name: &str, row: &mut Map<String, Value>);
}

/// Declares results. Each field has the name of its column, in the column's own case.
macro_rules! row {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$attribute])*
        #[allow(non_snake_case)]
        $visibility struct $name { $(pub $field: $type),* }

        impl $crate::exec::Columns for $name {
            fn declare(_: &str, columns: &mut Vec<arrow::datatypes::Field>) {
                $(<$type as $crate::exec::Columns>::declare(stringify!($field), columns);)*
            }

            fn write(self, _: &str, row: &mut serde_json::Map<String, serde_json::Value>) {
                $($crate::exec::Columns::write(self.$field, stringify!($field), row);)*
            }
        }
    )*};
}

pub(crate) use row;

pub(crate) struct Time(pub Millis);

pub(crate) struct TextMap(pub Value);

/// One column of a struct type.
pub(crate) struct Nested<R>(pub R);

macro_rules! columns {
    ($($type:ty: $data_type:expr, |$value:ident| $json:expr;)*) => {$(
        impl Columns for $type {
            fn declare(name: &str, columns: &mut Vec<Field>) {
                columns.push(Field::new(name, $data_type, true));
            }

            fn write(self, name: &str, row: &mut Map<String, Value>) {
                let $value = self;
                row.insert(name.to_owned(), json!($json));
            }
        }
    )*};
}

columns! {
    bool: DataType::Boolean, |value| value;
    u32: DataType::Int32, |value| value;
    u64: DataType::Int64, |value| value;
    &str: DataType::Utf8, |value| value;
    String: DataType::Utf8, |value| value;
    lakeshift_core::catalog::TableName: DataType::Utf8, |name| name.to_string();
    lakeshift_core::storage::Location: DataType::Utf8, |location| location.to_string();
    Vec<String>: DataType::new_list(DataType::Utf8, true), |value| value;
    Time: DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())), |time| time.0;
    TextMap: text_map(), |map| map.0;
}

fn text_map() -> DataType {
    let pair = vec![Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Utf8, true)];
    DataType::Map(Field::new_struct("entries", pair, false).into(), false)
}

impl Columns for () {
    fn declare(_: &str, _: &mut Vec<Field>) {}

    fn write(self, _: &str, _: &mut Map<String, Value>) {}
}

impl<C: Columns> Columns for Option<C> {
    fn declare(name: &str, columns: &mut Vec<Field>) {
        C::declare(name, columns);
    }

    fn write(self, name: &str, row: &mut Map<String, Value>) {
        self.into_iter().for_each(|value| value.write(name, row));
    }
}

impl<R: Columns> Columns for Nested<R> {
    fn declare(name: &str, columns: &mut Vec<Field>) {
        columns.push(Field::new_struct(name, schema::<R>().fields().clone(), true));
    }

    fn write(self, name: &str, row: &mut Map<String, Value>) {
        row.insert(name.to_owned(), object(self.0));
    }
}

pub(crate) fn schema<R: Columns>() -> SchemaRef {
    let mut columns = Vec::new();
    R::declare("", &mut columns);
    Arc::new(Schema::new(columns))
}

pub(crate) fn batch<R: Columns>(rows: impl IntoIterator<Item = R>) -> Result<RecordBatch> {
    let schema = schema::<R>();
    let mut decoder = ReaderBuilder::new(schema.clone()).build_decoder()?;
    decoder.serialize(&rows.into_iter().map(object).collect::<Vec<_>>())?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

fn object(row: impl Columns) -> Value {
    let mut object = Map::new();
    row.write("", &mut object);
    object.into()
}
