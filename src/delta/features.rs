//! Which table features each kind of statement can honour.
//!
//! Cloning, moving and changing a property write no rows, so they need far less of a feature than `INSERT` does.

use super::{Definition, Metadata, properties};
use crate::error::{ErrorClass, Result};

pub(crate) const COLUMN_MAPPING: &str = "columnMapping";
pub(crate) const DOMAIN_METADATA: &str = "domainMetadata";
pub(crate) const ICEBERG_COMPAT: &str = "icebergCompatV2";
pub(crate) const IN_COMMIT_TIMESTAMP: &str = "inCommitTimestamp";
pub(crate) const ROW_TRACKING: &str = "rowTracking";
pub(crate) const TABLE_MOVED: &str = "lakeshiftTableMoved";

/// What a statement does to a table. Each includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    /// Commits that write no rows: clones, moves, property changes.
    Commit,
    /// Deletes, changes or rewrites rows that the table has, or had.
    WriteRows,
    /// Makes new rows, which need a value for every column.
    InsertRows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Support {
    None,
    UpTo(Access),
    /// Everything while the table does not use the feature that its protocol allows, and else up to this.
    InUseUpTo(Access),
}

#[derive(Debug)]
pub(crate) struct Feature {
    pub name: &'static str,
    pub binds_readers: bool,
    pub support: Support,
}

const fn writers(name: &'static str, support: Support) -> Feature {
    Feature { name, binds_readers: false, support }
}

const fn readers(name: &'static str, support: Support) -> Feature {
    Feature { name, binds_readers: true, support }
}

pub(super) const ALL: Support = Support::UpTo(Access::InsertRows);
const NO_ROWS: Support = Support::UpTo(Access::Commit);
const READ_ONLY: Support = Support::UpTo(Access::Read);

pub(crate) const FEATURES: &[Feature] = &[
    writers("allowColumnDefaults", ALL),
    writers("appendOnly", ALL),
    writers("changeDataFeed", ALL),
    writers("checkConstraints", ALL),
    writers("checkpointProtection", ALL),
    writers("clustering", ALL),
    readers(COLUMN_MAPPING, ALL),
    readers("deletionVectors", ALL),
    writers(DOMAIN_METADATA, ALL),
    writers("generatedColumns", ALL),
    writers(ICEBERG_COMPAT, ALL),
    writers(IN_COMMIT_TIMESTAMP, ALL),
    writers("invariants", ALL),
    writers("liquid", ALL),
    writers("materializePartitionColumns", ALL),
    writers(ROW_TRACKING, ALL),
    readers("timestampNtz", ALL),
    readers("timestampWithoutTimezone", ALL),
    readers("typeWidening", ALL),
    readers("typeWidening-preview", ALL),
    readers("v2Checkpoint", ALL),
    readers("vacuumProtocolCheck", ALL),
    readers("variantShredding", ALL),
    readers("variantShredding-preview", ALL),
    readers("variantType", ALL),
    readers("variantType-preview", ALL),
    writers("icebergCompatV1", Support::InUseUpTo(Access::Commit)),
    writers("icebergCompatV3", Support::InUseUpTo(Access::Commit)),
    writers("identityColumns", Support::InUseUpTo(Access::WriteRows)),
    writers("collations", NO_ROWS),
    writers("collations-preview", NO_ROWS),
    writers("columnMappingUsageTracking", NO_ROWS),
    writers("icebergWriterCompatV1", NO_ROWS),
    writers("icebergWriterCompatV3", NO_ROWS),
    writers("inCommitTimestamp-preview", READ_ONLY),
    // The newest commits of these tables are not in the log that we can see, or not at this location.
    writers("coordinatedCommits-preview", Support::None),
    writers("managedCommit-preview", Support::None),
    readers("catalogManaged", Support::None),
    readers("catalogOwned-preview", Support::None),
    readers("redirectReaderWriter-preview", Support::None),
    writers("redirectWriterOnly-preview", Support::None),
    readers("adaptiveMetadata-preview", Support::None),
    readers("geospatial", Support::None),
    readers("timestampNanos", Support::None),
    readers(TABLE_MOVED, Support::None),
];

pub(crate) fn find(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name == name)
}

pub(super) fn binds_readers(name: &str) -> bool {
    find(name).is_some_and(|feature| feature.binds_readers)
}

/// Refuses, by name, every feature of a table that `access` cannot honour.
pub(super) fn check(definition: &Definition, access: Access, table: &dyn std::fmt::Display) -> Result<()> {
    let Definition { protocol, metadata } = definition;
    let for_readers = protocol.for_readers();
    let refused = |access: Access| {
        let mut names: Vec<_> = protocol.features().into_iter().map(str::to_owned).collect();
        names.retain(|name| match find(name).map(|feature| feature.support) {
            None => access > Access::Read || for_readers.contains(name.as_str()),
            Some(Support::None) => true,
            Some(Support::UpTo(most)) => access > most,
            Some(Support::InUseUpTo(most)) => access > most && in_use(name, metadata),
        });
        let (reader_known, writer_known) = protocol.is_known();
        names.extend((!reader_known).then(|| format!("reader version {}", protocol.min_reader_version)));
        if access > Access::Read && !writer_known {
            names.push(format!("writer version {}", protocol.min_writer_version));
        }
        if metadata.format.provider != "parquet" {
            names.push(format!("the file format {}", metadata.format.provider));
        }
        if access >= Access::WriteRows
            && metadata.configuration.has_uniform()
            && !definition.publishes_iceberg()
        {
            names.push(format!(
                "UniForm ({}) other than for Iceberg with {ICEBERG_COMPAT}",
                properties::UNIFORM
            ));
        }
        if access >= Access::WriteRows
            && definition.has_iceberg_compat()
            && let Ok(Some(obstacle)) = definition.iceberg_obstacle()
        {
            names.push(format!("{ICEBERG_COMPAT}, for which {obstacle}"));
        }
        names
    };
    let (class, verb, names) = match (refused(Access::Read), access) {
        (names, _) if !names.is_empty() => (ErrorClass::UnsupportedForRead, "read", names),
        (_, Access::Read) => return Ok(()),
        (_, Access::Commit) => (ErrorClass::UnsupportedForWrite, "clone, move or alter", refused(access)),
        (_, Access::WriteRows) => (ErrorClass::UnsupportedForWrite, "write rows to", refused(access)),
        (_, Access::InsertRows) => (ErrorClass::UnsupportedForWrite, "insert rows into", refused(access)),
    };
    if names.is_empty() {
        return Ok(());
    }
    Err(class.error(format_args!(
        "lakeshift cannot {verb} {table}, which uses: {}. Use an engine that supports that, or drop the feature there.",
        names.join(", ")
    )))
}

fn in_use(feature: &str, metadata: &Metadata) -> bool {
    match feature.strip_prefix("icebergCompat") {
        Some(version) => metadata.configuration.is_true(&format!("delta.enableIcebergCompat{version}")),
        None => metadata.schema_string.contains("\"delta.identity."),
    }
}
