//! The `icebergCompatV2` feature: what a table has to be like, for Iceberg to read its data files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Fields};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::Type;
use serde_json::{Map, Value};

use super::features::ICEBERG_COMPAT;
use super::parquet_file::ParquetFile;
use super::properties::{ICEBERG_COMPAT_V2, MAPPING_MODE, MAX_COLUMN_ID, UNIFORM};
use super::schema::{self, ColumnMapping, DataType, MetadataValue, PrimitiveType, StructField, StructType};
use super::{Add, Definition, Snapshot, calendar, user_types};
use crate::error::{Result, bail};
use crate::storage::CONCURRENCY;

/// The protocol's key, and the one that early writers used.
const NESTED_IDS: [&str; 2] = ["delta.columnMapping.nested.ids", "parquet.field.nested.ids"];

impl Definition {
    pub fn has_iceberg_compat(&self) -> bool {
        self.properties().is_true(ICEBERG_COMPAT_V2) && self.protocol.has(ICEBERG_COMPAT)
    }

    /// Whether UniForm is on, in the one form that lakeshift can keep current.
    pub fn publishes_iceberg(&self) -> bool {
        let formats = self.properties().text(UNIFORM).unwrap_or_default();
        formats.trim().eq_ignore_ascii_case("iceberg") && self.has_iceberg_compat()
    }

    /// The first of the feature's rules that the definition breaks.
    pub(super) fn iceberg_obstacle(&self) -> Result<Option<String>> {
        for key in ["delta.enableIcebergCompatV1", "delta.enableDeletionVectors"] {
            if self.properties().is_true(key) {
                return Ok(Some(format!("{key} has to be false")));
            }
        }
        if ColumnMapping::of(self)? == ColumnMapping::None {
            return Ok(Some(format!("{MAPPING_MODE} has to be 'name' or 'id'")));
        }
        let columns = schema::from_json(&self.metadata.schema_string)?;
        if let Some(column) = columns.fields().find(|column| user_types::occur_in(column)) {
            return Ok(Some(format!("Iceberg has no type for the user-defined type in {}", column.name)));
        }
        if assign_nested_ids(&columns, &mut 0)? != columns {
            return Ok(Some("its arrays and maps need field ids".into()));
        }
        let mut found = None;
        schema::visit_types(&columns.into(), &mut |data_type| {
            if let DataType::Struct(fields) = data_type {
                found = found.take().or_else(|| fields.fields().find_map(field_obstacle));
            }
        });
        Ok(found)
    }

    /// Whether the change from `before` has to leave a table that meets the rules. One that another engine has left
    /// outside them can still be altered.
    pub(super) fn must_suit_iceberg(&self, before: &Self) -> Result<bool> {
        Ok(self.properties().is_true(ICEBERG_COMPAT_V2)
            && (!before.has_iceberg_compat()
                || (self.properties().has_uniform() && !before.properties().has_uniform())
                || before.iceberg_obstacle()?.is_none()))
    }

    pub(super) fn number_nested_fields(&mut self) -> Result<()> {
        let columns = schema::from_json(&self.metadata.schema_string)?;
        let mut last_id = self.properties().number(MAX_COLUMN_ID).unwrap_or(0);
        schema::visit_types(&columns.clone().into(), &mut |data_type| {
            if let DataType::Struct(fields) = data_type {
                let nested = fields.fields().flat_map(|field| nested_ids(field).into_values());
                last_id = nested
                    .chain(fields.fields().filter_map(StructField::column_mapping_id))
                    .fold(last_id, i64::max);
            }
        });
        let numbered = assign_nested_ids(&columns, &mut last_id)?;
        if numbered != columns {
            self.metadata.schema_string = schema::to_json(&numbered)?;
            self.metadata.configuration.set(MAX_COLUMN_ID, last_id);
        }
        Ok(())
    }

    /// The protocol forbids a new partition spec, as Iceberg would have to keep the old one for the old snapshots.
    pub fn check_iceberg_partitions(&self, current: &Self) -> Result<()> {
        let (old, new) = (&current.metadata.partition_columns, &self.metadata.partition_columns);
        if self.has_iceberg_compat() && current.has_iceberg_compat() && !old.is_empty() && old != new {
            bail!(
                IcebergIncompatible,
                "A table with {ICEBERG_COMPAT_V2} keeps its partition columns, ({}). Set that to false first.",
                old.join(", ")
            );
        }
        Ok(())
    }
}

impl Snapshot {
    /// Refuses to put this version's files under `new`, if that opens them to Iceberg and Iceberg would misread one.
    pub async fn check_files_suit(&self, new: &Definition) -> Result<()> {
        let old = &self.definition;
        if !new.has_iceberg_compat()
            || (old.has_iceberg_compat() && (old.publishes_iceberg() || !new.publishes_iceberg()))
        {
            return Ok(());
        }
        let columns: Fields = new.schema()?.columns.into_iter().map(|column| column.physical).collect();
        let mut files = self.files();
        while let Some(adds) = files.next().await? {
            let check = |add| self.check_file_suits(add, &columns);
            futures::stream::iter(adds).map(check).buffered(CONCURRENCY).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn check_file_suits(&self, add: Add, columns: &Fields) -> Result<()> {
        let location = self.root().resolve(&add.path)?;
        if add.deletion_vector.is_some() {
            bail!(
                IcebergIncompatible,
                "Iceberg would read the deleted rows of {location}, which has a deletion vector. Run OPTIMIZE first."
            );
        }
        let file = ParquetFile::open(&self.log.storage, &location, add.size).await?;
        let leaves = file.parquet_schema().columns();
        let numbered = file.schema().fields().iter().any(|field| field_id(field).is_some());
        let cause = if leaves.iter().any(|leaf| leaf.physical_type() == Type::INT96) {
            "stores timestamps as INT96"
        } else if (0..leaves.len()).any(|leaf| calendar::moves_values(file.metadata(), leaf)) {
            "has ancient dates in Spark's legacy calendar"
        } else if numbered && !ids_agree(file.schema().fields(), columns) {
            "has other field ids than the table"
        } else {
            return Ok(());
        };
        bail!(
            IcebergIncompatible,
            "Iceberg cannot read {location}, which {cause}. Rewrite the table with CREATE OR REPLACE TABLE … \
             TBLPROPERTIES (…) AS SELECT."
        )
    }
}

/// The ids of the elements, keys and values in a field, by paths such as `col-1.value.element`.
pub(crate) fn nested_ids(field: &StructField) -> HashMap<String, i64> {
    match NESTED_IDS.iter().find_map(|key| field.metadata.get(*key)) {
        Some(MetadataValue::Other(ids)) => serde_json::from_value(ids.clone()).unwrap_or_default(),
        _ => HashMap::new(),
    }
}

/// Puts the ids of `field`'s elements, keys and values on its Arrow type, from where they go into the files.
pub(super) fn with_nested_ids(arrow: Field, field: &StructField) -> Field {
    fn within(data_type: &Arrow, path: &str, ids: &HashMap<String, i64>) -> Arrow {
        let child = |field: &FieldRef| {
            let path = format!("{path}.{}", field.name());
            let id = ids.get(&path).map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
            let field = Field::new(field.name(), within(field.data_type(), &path, ids), field.is_nullable());
            Arc::new(field.with_metadata(id.into_iter().collect()))
        };
        match data_type {
            Arrow::List(element) => Arrow::List(child(element)),
            Arrow::Map(entries, sorted) if let Arrow::Struct(pair) = entries.data_type() => {
                let pair: Fields = pair.iter().map(child).collect();
                Arrow::Map(Field::new_struct(entries.name(), pair, false).into(), *sorted)
            }
            other => other.clone(),
        }
    }
    let data_type = within(arrow.data_type(), arrow.name(), &nested_ids(field));
    arrow.with_data_type(data_type)
}

fn assign_nested_ids(fields: &StructType, last_id: &mut i64) -> Result<StructType> {
    fn within(
        data_type: &mut DataType,
        path: &str,
        paths: &mut Vec<String>,
        last_id: &mut i64,
    ) -> Result<()> {
        let children = match data_type {
            DataType::Array(array) => vec![("element", &mut array.element_type)],
            DataType::Map(map) => vec![("key", &mut map.key_type), ("value", &mut map.value_type)],
            DataType::Struct(fields) => return assign_nested_ids(fields, last_id).map(|new| **fields = new),
            DataType::Primitive(_) | DataType::Variant(_) => Vec::new(),
        };
        children.into_iter().try_for_each(|(name, child)| {
            let path = format!("{path}.{name}");
            paths.push(path.clone());
            within(child, &path, paths, last_id)
        })
    }
    let numbered = fields.fields().cloned().map(|mut field| {
        let (known, mut paths) = (nested_ids(&field), Vec::new());
        let name = schema::field_text(&field, schema::PHYSICAL_NAME).unwrap_or(&field.name).to_owned();
        within(&mut field.data_type, &name, &mut paths, last_id)?;
        if !paths.iter().all(|path| known.contains_key(path)) {
            let mut ids = Map::new();
            for path in paths {
                *last_id += 1;
                ids.insert(path, (*last_id).into());
            }
            field.metadata.insert(NESTED_IDS[0].into(), MetadataValue::Other(Value::Object(ids)));
        }
        Ok(field)
    });
    schema::struct_of(numbered.collect::<Result<_>>()?)
}

/// Iceberg's name for a type that holds no other, if it has one.
pub(crate) fn iceberg_type(primitive: &PrimitiveType) -> Option<String> {
    use PrimitiveType as Delta;
    let name = match primitive {
        Delta::Byte | Delta::Short | Delta::Integer => "int",
        Delta::Timestamp => "timestamptz",
        Delta::TimestampNtz => "timestamp",
        Delta::Long
        | Delta::Float
        | Delta::Double
        | Delta::Decimal(_)
        | Delta::String
        | Delta::Binary
        | Delta::Boolean
        | Delta::Date => return Some(primitive.to_string()),
        _ => return None,
    };
    Some(name.to_owned())
}

fn field_obstacle(field: &StructField) -> Option<String> {
    let mut foreign = None;
    schema::visit_types(&field.data_type, &mut |data_type| match data_type {
        DataType::Primitive(primitive) if iceberg_type(primitive).is_some() => {}
        DataType::Primitive(_) | DataType::Variant(_) => foreign = Some(schema::type_name(data_type)),
        DataType::Array(_) | DataType::Map(_) | DataType::Struct(_) => {}
    });
    if let Some(data_type) = foreign {
        return Some(format!("Iceberg has no type for the {data_type} in {}", field.name));
    }
    let Some(MetadataValue::Other(Value::Array(changes))) = field.metadata.get("delta.typeChanges") else {
        return None;
    };
    changes.iter().find_map(|change| {
        let [from, to] = ["fromType", "toType"].map(|key| change[key].as_str().unwrap_or_default());
        let scales = [from, to].map(|name| name.split_once(',').map(|(_, scale)| scale.trim()));
        let known = matches!(
            (from, to),
            ("byte" | "short" | "integer", "short" | "integer" | "long") | ("float", "double")
        ) || (scales[0].is_some() && scales[0] == scales[1]);
        (!known).then(|| format!("Iceberg cannot widen {} from {from} to {to}", field.name))
    })
}

fn field_id(field: &Field) -> Option<&String> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)
}

/// Iceberg goes by a file's ids if it has any, where Delta may go by its names.
fn ids_agree(stored: &Fields, wanted: &Fields) -> bool {
    fn same(stored: &Field, wanted: &Field) -> bool {
        field_id(stored) == field_id(wanted)
            && match (stored.data_type(), wanted.data_type()) {
                (Arrow::Struct(stored), Arrow::Struct(wanted)) => ids_agree(stored, wanted),
                (Arrow::List(stored), Arrow::List(wanted))
                | (Arrow::Map(stored, _), Arrow::Map(wanted, _)) => same(stored, wanted),
                _ => true,
            }
    }
    stored.iter().all(|stored| {
        match wanted.iter().find(|wanted| schema::same_name(stored.name(), wanted.name())) {
            Some(wanted) => same(stored, wanted),
            None => {
                field_id(stored).is_none() || wanted.iter().all(|wanted| field_id(wanted) != field_id(stored))
            }
        }
    })
}
