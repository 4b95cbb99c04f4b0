//! Which table features each kind of statement can honour.
//!
//! Cloning, moving and changing a property write no rows, so they need far less of a feature than `INSERT` does.

pub(crate) const CLUSTERING: &str = "clustering";
pub(crate) const COLUMN_MAPPING: &str = "columnMapping";
pub(crate) const DOMAIN_METADATA: &str = "domainMetadata";
pub(crate) const ICEBERG_COMPAT: &str = "icebergCompatV2";
pub(crate) const IN_COMMIT_TIMESTAMP: &str = "inCommitTimestamp";
pub(crate) const ROW_TRACKING: &str = "rowTracking";
pub const TABLE_MOVED: &str = "lakeshiftTableMoved";
/// Holds the version after a replica's last while a refresh skips ahead, and keeps writers off it.
pub const CATCHING_UP: &str = "lakeshiftReplicaCatchingUp";
/// Takes its place afterwards, so that nobody reads that version as the source's.
pub const REPLICA_GAP: &str = "lakeshiftReplicaGap";
/// Closes a table while its log is rebuilt.
pub const FAILING_BACK: &str = "lakeshiftFailingBack";
pub(crate) const TYPE_WIDENING: &str = "typeWidening";

/// What a statement does to a table. Each includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// Commits that write no rows: clones, moves, property changes.
    Commit,
    /// Adds, deletes, changes or rewrites rows.
    WriteRows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    None,
    UpTo(Access),
    /// Everything while the table does not use the feature that its protocol allows, and else up to this.
    InUseUpTo(Access),
}

#[derive(Debug)]
pub struct Feature {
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

pub const ALL: Support = Support::UpTo(Access::WriteRows);
const NO_ROWS: Support = Support::UpTo(Access::Commit);
const READ_ONLY: Support = Support::UpTo(Access::Read);

pub(crate) const FEATURES: &[Feature] = &[
    writers("allowColumnDefaults", ALL),
    writers("appendOnly", ALL),
    writers("changeDataFeed", ALL),
    writers("checkConstraints", ALL),
    writers("checkpointProtection", ALL),
    writers(CLUSTERING, ALL),
    readers(COLUMN_MAPPING, ALL),
    readers("deletionVectors", ALL),
    writers(DOMAIN_METADATA, ALL),
    writers("generatedColumns", ALL),
    writers(ICEBERG_COMPAT, ALL),
    writers("identityColumns", ALL),
    writers(IN_COMMIT_TIMESTAMP, ALL),
    writers("invariants", ALL),
    writers("liquid", ALL),
    writers("materializePartitionColumns", ALL),
    writers(ROW_TRACKING, ALL),
    readers("timestampNtz", ALL),
    readers("timestampWithoutTimezone", ALL),
    readers(TYPE_WIDENING, ALL),
    readers("typeWidening-preview", ALL),
    readers("v2Checkpoint", ALL),
    readers("vacuumProtocolCheck", ALL),
    readers("variantShredding", ALL),
    readers("variantShredding-preview", ALL),
    readers("variantType", ALL),
    readers("variantType-preview", ALL),
    writers("icebergCompatV1", Support::InUseUpTo(Access::Commit)),
    writers("icebergCompatV3", Support::InUseUpTo(Access::Commit)),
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
    writers(CATCHING_UP, READ_ONLY),
    readers(REPLICA_GAP, Support::None),
    readers(FAILING_BACK, Support::None),
];

pub fn find(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name == name)
}

pub fn binds_readers(name: &str) -> bool {
    find(name).is_some_and(|feature| feature.binds_readers)
}
