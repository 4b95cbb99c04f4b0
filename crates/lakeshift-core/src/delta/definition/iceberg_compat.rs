//! The `icebergCompatV2` feature: what a table has to be like, for Iceberg to read its data files.

use serde_json::Value;

use super::features::ICEBERG_COMPAT;
use super::properties::{ICEBERG_COMPAT_V2, MAPPING_MODE, MAX_COLUMN_ID, UNIFORM, UNIFORM_PAUSED};
use super::widening::TYPE_CHANGES;
use crate::delta::Definition;
use crate::delta::schema::nested_ids::{assign_nested_ids, nested_ids};
use crate::delta::schema::{
    self, ColumnMapping, DataType, MetadataValue, PrimitiveType, StructField, user_types,
};
use crate::error::{Result, bail};

impl Definition {
    pub(crate) fn has_iceberg_compat(&self) -> bool {
        self.properties().is_true(ICEBERG_COMPAT_V2) && self.protocol.has(ICEBERG_COMPAT)
    }

    /// Whether UniForm is on, in the one form that lakeshift can keep current.
    pub(crate) fn publishes_iceberg(&self) -> bool {
        let formats = self.properties().text(UNIFORM).unwrap_or_default();
        formats.trim().eq_ignore_ascii_case("iceberg") && self.has_iceberg_compat()
    }

    /// Switches UniForm on again if a move has paused it.
    pub(crate) fn resume_uniform(&mut self) {
        if self.metadata.configuration.remove(UNIFORM_PAUSED).is_some() && self.has_iceberg_compat() {
            self.metadata.configuration.set(UNIFORM, "iceberg");
        }
    }

    /// The first of the feature's rules that the definition breaks.
    pub(crate) fn iceberg_obstacle(&self) -> Result<Option<String>> {
        for key in ["delta.enableIcebergCompatV1", "delta.enableDeletionVectors"] {
            if self.properties().is_true(key) {
                return Ok(Some(format!("{key} has to be false")));
            }
        }
        if self.mapping()? == ColumnMapping::None {
            return Ok(Some(format!("{MAPPING_MODE} has to be 'name' or 'id'")));
        }
        let columns = schema::from_json(&self.metadata.schema_string)?;
        if let Some(column) = columns.fields().find(|column| user_types::occur_in(column)) {
            return Ok(Some(format!("Iceberg has no type for the user-defined type in {}", column.name)));
        }
        if assign_nested_ids(&columns, &mut 0)? != columns {
            return Ok(Some("its arrays and maps need field ids".into()));
        }
        Ok(schema::fields_in(&columns.into()).find_map(field_obstacle))
    }

    /// Whether the change from `before` has to leave a table that meets the rules. One that another engine has left
    /// outside them can still be altered.
    pub(crate) fn must_suit_iceberg(&self, before: &Self) -> Result<bool> {
        Ok(self.properties().is_true(ICEBERG_COMPAT_V2)
            && (!before.has_iceberg_compat()
                || (self.properties().has_uniform() && !before.properties().has_uniform())
                || before.iceberg_obstacle()?.is_none()))
    }

    pub(crate) fn number_nested_fields(&mut self) -> Result<()> {
        let columns = schema::from_json(&self.metadata.schema_string)?;
        let mut last_id = schema::fields_in(&columns.clone().into())
            .flat_map(|field| nested_ids(field).into_values().chain(field.column_mapping_id()))
            .fold(self.properties().number(MAX_COLUMN_ID).unwrap_or(0), i64::max);
        let numbered = assign_nested_ids(&columns, &mut last_id)?;
        if numbered != columns {
            self.metadata.schema_string = schema::to_json(&numbered)?;
            self.metadata.configuration.set(MAX_COLUMN_ID, last_id);
        }
        Ok(())
    }

    /// The protocol forbids a new partition spec, as Iceberg would have to keep the old one for the old snapshots.
    pub(crate) fn check_iceberg_partitions(&self, current: &Self) -> Result<()> {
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
    let foreign = schema::types_in(&field.data_type).into_iter().rfind(|data_type| match data_type {
        DataType::Primitive(primitive) => iceberg_type(primitive).is_none(),
        other => matches!(other, DataType::Variant(_)),
    });
    if let Some(data_type) = foreign.map(schema::type_name) {
        return Some(format!("Iceberg has no type for the {data_type} in {}", field.name));
    }
    let Some(MetadataValue::Other(Value::Array(changes))) = field.metadata.get(TYPE_CHANGES) else {
        return None;
    };
    changes.iter().find_map(|change| {
        let [from, to] = ["fromType", "toType"].map(|key| change[key].as_str().unwrap_or_default());
        (!iceberg_widens(from, to))
            .then(|| format!("Iceberg cannot widen {} from {from} to {to}", field.name))
    })
}

/// Whether Iceberg has a widening that Delta has. The types are spelled as in the log.
pub(super) fn iceberg_widens(from: &str, to: &str) -> bool {
    let scales = [from, to].map(|name| name.split_once(',').map(|(_, scale)| scale.trim()));
    matches!((from, to), ("byte" | "short" | "integer", "short" | "integer" | "long") | ("float", "double"))
        || (scales[0].is_some() && scales[0] == scales[1])
}
