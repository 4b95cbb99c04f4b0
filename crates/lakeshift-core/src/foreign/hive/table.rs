//! The struct `Table` of the metastore's Thrift definitions.

use thrift::protocol::TType;

use super::wire::{Struct, Value};
use crate::foreign::Entry;
use crate::foreign::entry::Parameters;

const NAME: i16 = 1;
const DATABASE: i16 = 2;
const OWNER: i16 = 3;
const STORAGE: i16 = 7;
const PARTITION_KEYS: i16 = 8;
const PARAMETERS: i16 = 9;
const TYPE: i16 = 12;

/// The fields of a `StorageDescriptor`.
pub mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const BUCKETS: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const PARAMETERS: i16 = 10;
}

const SERDE_LIBRARY: i16 = 2;
const SERDE_PARAMETERS: i16 = 3;

pub fn read(table: &Struct) -> Entry {
    let (stored, column) =
        (table.part(STORAGE), |column: &Value| (column.part().text(1), column.part().text(2)));
    Entry {
        name: table.text(NAME),
        table_type: table.text(TYPE),
        parameters: table.parameters(PARAMETERS),
        location: stored.text(storage::LOCATION),
        serde_parameters: stored.part(storage::SERDE).parameters(SERDE_PARAMETERS),
        serde_library: stored.part(storage::SERDE).text(SERDE_LIBRARY),
        input_format: stored.text(storage::INPUT_FORMAT),
        output_format: stored.text(storage::OUTPUT_FORMAT),
        columns: stored.list(storage::COLUMNS).map(column).collect(),
        partition_columns: table.list(PARTITION_KEYS).map(column).collect(),
        owner: table.text(OWNER),
    }
}

/// `table` with the fields that a change may touch as `entry` has them.
pub fn changed(table: Struct, entry: &Entry) -> Struct {
    let stored = table.part(STORAGE);
    let serde = stored.part(storage::SERDE).with(SERDE_PARAMETERS, &entry.serde_parameters);
    let mut stored = stored.with(storage::SERDE, serde);
    if !entry.location.is_empty() {
        stored = stored.with(storage::LOCATION, entry.location.as_str());
    }
    table.with(STORAGE, stored).with(PARAMETERS, &entry.parameters).with(TYPE, entry.table_type.as_str())
}

/// The fields of a new table that [`changed`] does not set.
pub fn new(schema: &str, entry: &Entry) -> Struct {
    let columns = |columns: &[(String, String)]| {
        let column = |(name, kind): &(String, String)| {
            Struct::default().with(1, name.as_str()).with(2, kind.as_str()).into()
        };
        Value::List(TType::Struct, columns.iter().map(column).collect())
    };
    let stored = Struct::default()
        .with(storage::COLUMNS, columns(&entry.columns))
        .with(storage::INPUT_FORMAT, entry.input_format.as_str())
        .with(storage::OUTPUT_FORMAT, entry.output_format.as_str())
        .with(storage::BUCKETS, Value::Int(-1))
        .with(storage::SERDE, Struct::default().with(SERDE_LIBRARY, entry.serde_library.as_str()))
        .with(storage::PARAMETERS, &Parameters::new());
    Struct::default()
        .with(NAME, entry.name.as_str())
        .with(DATABASE, schema)
        .with(OWNER, entry.owner.as_str())
        .with(STORAGE, stored)
        .with(PARTITION_KEYS, columns(&entry.partition_columns))
}
