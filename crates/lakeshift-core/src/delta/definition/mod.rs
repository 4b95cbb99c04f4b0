//! A table's definition, and how changing its properties changes its protocol and schema.

pub mod column_changes;
pub mod evolution;
pub mod features;
pub(crate) mod iceberg_compat;
pub mod identity;
pub(super) mod metadata;
pub mod properties;
pub(super) mod protocol;
mod schema_evolution;
mod stats_columns;
mod support;
mod widening;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef};
use uuid::Uuid;

use self::properties::{FEATURE_PREFIX, ICEBERG_COMPAT_V2, MAPPING_MODE, MAX_COLUMN_ID, strip_prefix};
use super::schema::{self, ColumnMapping, DataType, PhysicalNames, StructType};
use super::{Format, Metadata, Properties, Protocol, TableSchema};
use crate::clock::Millis;
use crate::error::{Result, bail};

/// The two actions that say what a table is, apart from its rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub protocol: Protocol,
    pub metadata: Metadata,
}

/// Whether data files written under the old definition stay in the table, which limits what may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldFiles {
    None,
    /// They are added anew in this commit, as in a clone.
    Readded,
    Kept,
}

impl Definition {
    pub fn new(columns: &StructType, partition_columns: Vec<String>, now: Millis) -> Result<Self> {
        let metadata = Metadata {
            id: Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: Format::default(),
            schema_string: schema::to_json(columns)?,
            partition_columns,
            configuration: Properties::default(),
            created_time: Some(now),
        };
        Ok(Self { protocol: Protocol::default(), metadata })
    }

    pub fn properties(&self) -> &Properties {
        &self.metadata.configuration
    }

    pub fn schema(&self) -> Result<TableSchema> {
        TableSchema::new(&self.metadata.schema_string, &self.metadata.partition_columns, self.mapping()?)
    }

    /// The property counts only if the protocol holds readers to it.
    pub fn mapping(&self) -> Result<ColumnMapping> {
        match self.protocol.has(features::COLUMN_MAPPING) {
            true => self.requested_mapping(),
            false => Ok(ColumnMapping::None),
        }
    }

    fn requested_mapping(&self) -> Result<ColumnMapping> {
        match self.properties().text(MAPPING_MODE).map(str::to_ascii_lowercase).as_deref() {
            None | Some("none") => Ok(ColumnMapping::None),
            Some("name") => Ok(ColumnMapping::Name),
            Some("id") => Ok(ColumnMapping::Id),
            Some(other) => {
                bail!(UnsupportedForRead, "lakeshift does not know the column mapping mode {other:?}.")
            }
        }
    }

    pub(crate) fn has_in_commit_timestamps(&self) -> bool {
        self.properties().is_true(properties::TIMESTAMPS) && self.protocol.has(features::IN_COMMIT_TIMESTAMP)
    }

    /// Whether each new file gets row ids.
    pub(crate) fn tracks_rows(&self) -> bool {
        self.protocol.has(features::ROW_TRACKING) && !self.properties().is_true("delta.rowTrackingSuspended")
    }

    /// Whether each add has to say how many rows its file has.
    pub(crate) fn counts_rows(&self) -> bool {
        self.tracks_rows() || self.has_iceberg_compat()
    }

    /// The columns in which a rewritten row keeps its id and its commit version, if the table promises stable ids.
    pub fn row_tracking_fields(&self) -> Vec<FieldRef> {
        let properties = self.properties();
        let is_promised = self.tracks_rows() && properties.is_true(properties::ROW_TRACKING);
        let field = |name: &str| FieldRef::new(Field::new(name, Arrow::Int64, true));
        match (properties.text(properties::ROW_ID_COLUMN), properties.text(properties::ROW_VERSION_COLUMN)) {
            (Some(id), Some(version)) if is_promised => vec![field(id), field(version)],
            _ => Vec::new(),
        }
    }

    /// Whether data files have the partition columns too.
    pub(crate) fn stores_partitions(&self) -> bool {
        self.protocol.has("materializePartitionColumns") || self.has_iceberg_compat()
    }

    pub(crate) fn records_changes(&self) -> bool {
        self.properties().is_true(properties::CHANGE_DATA_FEED) && self.protocol.has("changeDataFeed")
    }

    pub(crate) fn writes_deletion_vectors(&self) -> bool {
        self.properties().is_true("delta.enableDeletionVectors") && self.protocol.has("deletionVectors")
    }

    /// Sets properties that a user typed, and raises the protocol to whatever the result needs.
    pub(crate) fn set_properties(&mut self, entries: &[(String, String)], rows: OldFiles) -> Result<()> {
        let before = self.clone();
        for (key, value) in entries {
            // Spark's name for the table's comment.
            if key == "comment" {
                self.metadata.description = Some(value.clone());
                continue;
            }
            if let Some(name) = strip_prefix(key, FEATURE_PREFIX) {
                self.add_feature(name, value)?;
                continue;
            }
            let (key, value) = (properties::stored_key(key), properties::validate(key, value)?);
            if rows != OldFiles::None && key.starts_with(properties::CONSTRAINT_PREFIX) {
                bail!(
                    InvalidProperty,
                    "{key} would not be checked against the rows. Use ALTER TABLE … ADD CONSTRAINT."
                );
            }
            if key == properties::UNIFORM {
                self.metadata.configuration.remove(properties::UNIFORM_PAUSED);
            }
            self.metadata.configuration.insert(key, value);
        }
        let mut version =
            |key| self.metadata.configuration.remove(key).and_then(|text| text.parse().ok()).unwrap_or(1);
        let (reader, writer) =
            (version(properties::MIN_READER_VERSION), version(properties::MIN_WRITER_VERSION));
        if reader > self.protocol.min_reader_version || writer > self.protocol.min_writer_version {
            self.protocol = self.protocol.at_least(reader, writer);
        }
        self.settle(&before, rows)
    }

    pub(crate) fn unset_properties(&mut self, keys: &[String], if_exists: bool) -> Result<()> {
        let before = self.clone();
        for key in keys {
            if key == "comment" && self.metadata.description.take().is_some() {
                continue;
            }
            if properties::is_internal(key) {
                bail!(InvalidProperty, "{key} is kept by the table's writers, and cannot be unset.");
            }
            if key.eq_ignore_ascii_case(properties::UNIFORM)
                && self.metadata.configuration.remove(properties::UNIFORM_PAUSED).is_some()
            {
                continue;
            }
            let removed = [key.clone(), properties::stored_key(key)]
                .map(|key| self.metadata.configuration.remove(&key));
            if removed == [None, None] && !if_exists {
                bail!(
                    InvalidProperty,
                    "The table has no property {key:?}. Use UNSET TBLPROPERTIES IF EXISTS to allow that."
                );
            }
        }
        self.settle(&before, OldFiles::Kept)
    }

    /// Gives the columns that hold stable row ids new names, so that ids stored in the files no longer count.
    pub(crate) fn rename_row_tracking_columns(&mut self) {
        for (key, prefix) in [
            (properties::ROW_ID_COLUMN, "_row-id-col"),
            (properties::ROW_VERSION_COLUMN, "_row-commit-version-col"),
        ] {
            self.metadata.configuration.set(key, format!("{prefix}-{}", Uuid::new_v4()));
        }
    }

    /// [`Self::replace`] for a definition that was copied, as by a clone or `RESTORE`. No identity column's mark is lowered.
    pub fn succeed(&mut self, current: &Self, typed: &[(String, String)]) {
        self.replace(current, typed);
        identity::keep_marks(&mut self.metadata, &current.metadata);
    }

    /// Makes this the next definition of the table that `current` defines. The table keeps its id, its protocol is not
    /// lowered, and its commit times stay in its commits.
    pub(crate) fn replace(&mut self, current: &Self, typed: &[(String, String)]) {
        self.metadata.id.clone_from(&current.metadata.id);
        self.metadata.name.clone_from(&current.metadata.name);
        self.metadata.created_time = current.metadata.created_time;
        self.protocol = current.protocol.union(&self.protocol);
        if current.has_in_commit_timestamps()
            && !typed.iter().any(|(key, _)| key.eq_ignore_ascii_case(properties::TIMESTAMPS))
        {
            self.metadata.configuration.set(properties::TIMESTAMPS, true);
        }
        for key in [properties::TIMESTAMPS_SINCE_VERSION, properties::TIMESTAMPS_SINCE_TIME] {
            self.metadata.configuration.adopt(key, current.properties());
        }
    }

    /// Numbers the mapped columns of a new definition anew, from after `last_id`.
    pub(crate) fn number_columns_after(&mut self, mut last_id: i64) -> Result<()> {
        if self.mapping()? != ColumnMapping::None {
            let columns = schema::from_json(&self.metadata.schema_string)?;
            let mapped = schema::assign_column_mapping(&columns, PhysicalNames::Fresh, &mut last_id)?;
            self.metadata.schema_string = schema::to_json(&mapped)?;
            self.metadata.configuration.set(MAX_COLUMN_ID, last_id);
        }
        if self.has_iceberg_compat() { self.number_nested_fields() } else { Ok(()) }
    }

    /// Spark refuses to read a table whose files would store certain characters in a column's name.
    pub(crate) fn check_column_names(&self) -> Result<()> {
        let mapped = self.mapping()? != ColumnMapping::None;
        let columns = DataType::from(schema::from_json(&self.metadata.schema_string)?);
        let is_bad =
            |name: &&String| name.is_empty() || (!mapped && name.contains(|c| " ,;{}()\n\t=".contains(c)));
        match schema::fields_in(&columns).map(|field| &field.name).find(is_bad) {
            Some(name) => bail!(
                InvalidArgument,
                "The column name {name:?} is empty or holds one of \" ,;{{}}()=\". Rename it with AS, \
                 or set TBLPROPERTIES ('{MAPPING_MODE}' = 'name')."
            ),
            None => Ok(()),
        }
    }

    fn add_feature(&mut self, name: &str, value: &str) -> Result<()> {
        if !["supported", "enabled"].iter().any(|word| word.eq_ignore_ascii_case(value.trim())) {
            bail!(InvalidProperty, "{FEATURE_PREFIX}{name} cannot be {value:?}. It takes 'supported'.");
        }
        let feature = features::FEATURES.iter().find(|feature| feature.name.eq_ignore_ascii_case(name));
        match feature.filter(|feature| feature.support == features::ALL) {
            Some(feature) => self.require(feature.name),
            None => bail!(
                UnsupportedForWrite,
                "lakeshift cannot add the table feature {name}. Add it with another engine."
            ),
        }
        Ok(())
    }

    pub(crate) fn require(&mut self, feature: &str) {
        if [features::ROW_TRACKING, features::CLUSTERING, "liquid"].contains(&feature) {
            self.protocol = self.protocol.with(features::DOMAIN_METADATA);
        }
        // A table that has the early name of a feature needs no second one.
        if !self.protocol.has(&format!("{feature}-preview")) {
            self.protocol = self.protocol.with(feature);
        }
    }

    /// Brings the schema and the protocol in line with the properties.
    pub(crate) fn settle(&mut self, before: &Self, rows: OldFiles) -> Result<()> {
        let for_iceberg = self.must_suit_iceberg(before)?;
        if for_iceberg && !self.properties().contains_key(MAPPING_MODE) {
            self.metadata.configuration.set(MAPPING_MODE, "name");
        }
        self.settle_column_mapping(before, rows)?;
        let enabled = |definition: &Self| definition.properties().is_true(properties::ROW_TRACKING);
        if enabled(self) && !enabled(before) {
            if rows == OldFiles::Kept {
                bail!(
                    Unsupported,
                    "lakeshift cannot give row ids to a table's existing files. \
                     Clone it with TBLPROPERTIES ('{}' = 'true') instead.",
                    properties::ROW_TRACKING
                );
            }
            self.rename_row_tracking_columns();
        }
        let needed = self.needed_features()?;
        // Listed features go first, so that a legacy one does not bring along all that its version implies.
        let (legacy, listed): (Vec<_>, Vec<_>) =
            needed.into_iter().partition(|feature| Protocol::legacy(2, 6).has(feature));
        listed.into_iter().chain(legacy).for_each(|feature| self.require(feature));
        if for_iceberg {
            self.number_nested_fields()?;
            if let Some(obstacle) = self.iceberg_obstacle()? {
                bail!(IcebergIncompatible, "The table cannot have {ICEBERG_COMPAT_V2}: {obstacle}.");
            }
        }
        let was_sound = !before.properties().has_uniform() || before.publishes_iceberg();
        if was_sound && self.properties().has_uniform() && !self.publishes_iceberg() {
            bail!(
                IcebergIncompatible,
                "UniForm needs '{ICEBERG_COMPAT_V2}' = 'true'. Set that, or unset {} too.",
                properties::UNIFORM
            );
        }
        Ok(())
    }

    fn settle_column_mapping(&mut self, before: &Self, rows: OldFiles) -> Result<()> {
        let (old, new) = (before.mapping()?, self.requested_mapping()?);
        let names = match (old, new, rows) {
            (ColumnMapping::None, ColumnMapping::None, _) => return Ok(()),
            _ if old == new => PhysicalNames::FreshIfMissing,
            (ColumnMapping::None, _, OldFiles::None) => PhysicalNames::Fresh,
            // The files know their columns by the names that they have today.
            (ColumnMapping::None, ColumnMapping::Name, _) => PhysicalNames::Logical,
            _ => bail!(
                InvalidProperty,
                "{MAPPING_MODE} can only go from 'none' to 'name', since the data files depend on it. \
                 To change it otherwise, rewrite the table with CREATE TABLE … AS SELECT."
            ),
        };
        let columns = schema::from_json(&self.metadata.schema_string)?;
        let mut last_id = schema::fields_in(&columns.clone().into())
            .filter_map(|field| field.column_mapping_id())
            .fold(self.properties().number(MAX_COLUMN_ID).unwrap_or(0), i64::max);
        let mapped = schema::assign_column_mapping(&columns, names, &mut last_id)?;
        if mapped != columns {
            self.metadata.schema_string = schema::to_json(&mapped)?;
            self.metadata.configuration.set(MAX_COLUMN_ID, last_id);
        }
        Ok(())
    }

    fn needed_features(&self) -> Result<Vec<&'static str>> {
        let properties = self.properties();
        let mut needed = Vec::new();
        for (key, feature) in [
            (properties::APPEND_ONLY, "appendOnly"),
            (properties::CHANGE_DATA_FEED, "changeDataFeed"),
            ("delta.enableDeletionVectors", "deletionVectors"),
            (properties::TYPE_WIDENING, features::TYPE_WIDENING),
            (ICEBERG_COMPAT_V2, features::ICEBERG_COMPAT),
            (properties::ROW_TRACKING, features::ROW_TRACKING),
            (properties::TIMESTAMPS, features::IN_COMMIT_TIMESTAMP),
        ] {
            needed.extend(properties.is_true(key).then_some(feature));
        }
        needed.extend((properties.text("delta.checkpointPolicy") == Some("v2")).then_some("v2Checkpoint"));
        needed.extend(properties.constraints().next().map(|_| "checkConstraints"));
        needed.extend((self.requested_mapping()? != ColumnMapping::None).then_some(features::COLUMN_MAPPING));
        let columns = schema::from_json(&self.metadata.schema_string)?;
        let has_early_ntz = self.protocol.has("timestampWithoutTimezone");
        for column in columns.fields() {
            needed.extend(column.metadata.contains_key(schema::GENERATED).then_some("generatedColumns"));
            needed.extend(column.metadata.contains_key(schema::DEFAULT).then_some("allowColumnDefaults"));
            needed.extend(identity::is_identity(column).then_some("identityColumns"));
            for data_type in schema::types_in(&column.data_type) {
                match data_type {
                    DataType::Variant(_) => needed.push("variantType"),
                    _ if *data_type == DataType::TIMESTAMP_NTZ && !has_early_ntz => {
                        needed.push("timestampNtz")
                    }
                    _ => {}
                }
            }
            let reserved = ["_change_type", "_commit_version", "_commit_timestamp"];
            if properties.is_true(properties::CHANGE_DATA_FEED)
                && reserved.contains(&column.name.to_lowercase().as_str())
            {
                bail!(
                    InvalidProperty,
                    "The change data feed needs the column name {} for itself. Rename the column.",
                    column.name
                );
            }
        }
        Ok(needed)
    }
}
