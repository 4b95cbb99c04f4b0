//! What `SET` has chosen in a session.

use lakeshift_core::zone::Zone;

/// The settings that change what a statement does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    /// `spark.sql.session.timeZone`
    pub time_zone: Zone,
    /// Whether `spark.sql.sources.partitionOverwriteMode` is `dynamic`.
    pub dynamic_overwrite: bool,
}
