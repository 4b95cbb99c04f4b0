//! Type widening: the changes of type after which a column's old files can still be read.

use serde_json::{Value, json};

use super::features::TYPE_WIDENING;
use super::properties;
use crate::delta::schema::{DataType, MetadataValue, PrimitiveType, StructField};
use crate::delta::{Definition, Version};

pub(super) const TYPE_CHANGES: &str = "delta.typeChanges";

/// A table's leave to widen its types in one commit.
#[derive(Clone, Copy)]
pub(super) struct Widening {
    /// The early form of the feature records the version of each change.
    version: Option<Version>,
}

impl Definition {
    /// `version` is the one that would make the change.
    pub(super) fn widening(&self, version: Version) -> Option<Widening> {
        let is_early = self.protocol.has(&format!("{TYPE_WIDENING}-preview"));
        let is_enabled = self.properties().is_true(properties::TYPE_WIDENING) && self.may_widen_types();
        is_enabled.then(|| Widening { version: is_early.then_some(version) })
    }

    /// Whether the protocol has readers expect files with narrower types.
    pub(crate) fn may_widen_types(&self) -> bool {
        self.protocol.has(TYPE_WIDENING) || self.protocol.has(&format!("{TYPE_WIDENING}-preview"))
    }

    pub(crate) fn has_widened_types(&self) -> bool {
        self.metadata.schema_string.contains(TYPE_CHANGES)
    }
}

impl Widening {
    /// `inner` leads from the field to the array element, map key or map value that has changed.
    pub fn record(self, field: &mut StructField, inner: &[String], from: &DataType, to: &DataType) {
        let mut change = json!({ "fromType": from, "toType": to });
        if !inner.is_empty() {
            change["fieldPath"] = inner.join(".").to_lowercase().into();
        }
        if let Some(version) = self.version {
            change["tableVersion"] = version.into();
        }
        let mut changes = match field.metadata.remove(TYPE_CHANGES) {
            Some(MetadataValue::Other(Value::Array(earlier))) => earlier,
            _ => Vec::new(),
        };
        changes.push(change);
        field.metadata.insert(TYPE_CHANGES.into(), MetadataValue::Other(changes.into()));
    }
}

/// Whether the protocol lets a column go from one type to another that differs.
pub(super) fn widens(from: &DataType, to: &DataType) -> bool {
    use PrimitiveType::{Byte, Decimal, Double, Integer, Long, Short};

    let (DataType::Primitive(narrow), DataType::Primitive(wide)) = (from, to) else { return false };
    match (narrow, wide) {
        (Byte | Short | Integer, Double) => true,
        // Parquet stores the three alike, so each needs the digits of the largest.
        (Byte | Short | Integer, Decimal(wide)) => wide.precision() - wide.scale() >= 10,
        (Long, Decimal(wide)) => wide.precision() - wide.scale() >= 20,
        _ => widens_unasked(from, to),
    }
}

/// The changes that schema evolution makes. None of them turns whole numbers into fractions.
pub(super) fn widens_unasked(from: &DataType, to: &DataType) -> bool {
    use PrimitiveType::{Byte, Date, Decimal, Double, Float, Integer, Long, Short, TimestampNtz};

    let (DataType::Primitive(narrow), DataType::Primitive(wide)) = (from, to) else { return false };
    match (narrow, wide) {
        (Byte, Short) | (Byte | Short, Integer) | (Byte | Short | Integer, Long) => true,
        (Float, Double) | (Date, TimestampNtz) => true,
        (Decimal(narrow), Decimal(wide)) => {
            narrow != wide
                && wide.scale() >= narrow.scale()
                && wide.precision() - wide.scale() >= narrow.precision() - narrow.scale()
        }
        _ => false,
    }
}
