//! Refuses a table whose features a statement cannot honour.

use super::features::{Access, CATCHING_UP, FAILING_BACK, ICEBERG_COMPAT, REPLICA_GAP, Support, find};
use super::properties::UNIFORM;
use crate::delta::{Definition, Metadata};
use crate::error::{ErrorClass, Result, bail};

impl Definition {
    /// Refuses, by name, every feature of a table that `access` cannot honour.
    pub fn check(&self, access: Access, table: &dyn std::fmt::Display) -> Result<()> {
        let Self { protocol, metadata } = self;
        self.check_not_held_by_refresh(access, table)?;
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
            let writes_rows = access >= Access::WriteRows;
            if writes_rows && metadata.configuration.has_uniform() && !self.publishes_iceberg() {
                names.push(format!("UniForm ({UNIFORM}) other than for Iceberg with {ICEBERG_COMPAT}"));
            }
            if writes_rows
                && self.has_iceberg_compat()
                && let Ok(Some(obstacle)) = self.iceberg_obstacle()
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
        };
        if names.is_empty() {
            return Ok(());
        }
        Err(class.error(format_args!(
            "lakeshift cannot {verb} {table}, which uses: {}. Use an engine that supports that, or drop the \
             feature there.",
            names.join(", ")
        )))
    }

    pub(crate) fn check_not_held_by_refresh(
        &self,
        access: Access,
        table: &dyn std::fmt::Display,
    ) -> Result<()> {
        let listed =
            |feature| self.protocol.writer_features.as_ref().is_some_and(|all| all.contains(feature));
        if listed(REPLICA_GAP) {
            bail!(
                TruncatedLog,
                "{table} never got this version: its source had cleaned it up before a refresh came. Choose another."
            );
        }
        if listed(FAILING_BACK) {
            bail!(
                TableBusy,
                "{table} is closed while it is brought back to its source. If that has stopped, run the REPLACE … WITH \
                 HISTORY FORCE again."
            );
        }
        if listed(CATCHING_UP) && access > Access::Read {
            bail!(
                TableBusy,
                "{table} is catching up with its source. If that has stopped, refresh it again. If the source is lost, \
                 delete the newest commit file in its _delta_log, which changes no row."
            );
        }
        Ok(())
    }
}

fn in_use(feature: &str, metadata: &Metadata) -> bool {
    let version = feature.strip_prefix("icebergCompat");
    version
        .is_some_and(|version| metadata.configuration.is_true(&format!("delta.enableIcebergCompat{version}")))
}
