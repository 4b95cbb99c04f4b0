//! The keys that `SET` takes, and what a session has chosen for them.

use std::collections::BTreeMap;

use lakeshift_core::zone::Zone;

use crate::error::{Result, bail, error};

const TIME_ZONE: &str = "spark.sql.session.timeZone";
const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
const RETENTION_CHECK: &str = "lakeshift.vacuum.retention_check";
const ANSI: &str = "spark.sql.ansi.enabled";

/// The other names that Spark and Databricks have for a key.
const ALIASES: [(&str, &str); 3] = [
    ("ansi_mode", ANSI),
    ("spark.databricks.delta.retentionDurationCheck.enabled", RETENTION_CHECK),
    ("timezone", TIME_ZONE),
];

const SCHEMA_EVOLUTION: &str = "Use MERGE WITH SCHEMA EVOLUTION, or add the columns with ALTER TABLE.";
const ANSI_ONLY: &str = "Use TRY_CAST where a value that does not fit should become NULL.";
const REMOVE: &str = "Remove the statement, if the script does not depend on it.";

/// Keys that change a result, each with the one value that describes lakeshift, and what to do in place of another.
const FIXED: [(&str, &str, &str); 20] = [
    ("spark.databricks.delta.schema.autoMerge.enabled", "false", SCHEMA_EVOLUTION),
    ("spark.sql.ansi.doubleQuotedIdentifiers", "false", "Quote names with backticks."),
    (ANSI, "true", ANSI_ONLY),
    ("spark.sql.ansi.enforceReservedKeywords", "false", REMOVE),
    ("spark.sql.caseSensitive", "false", REMOVE),
    ("spark.sql.crossJoin.enabled", "true", REMOVE),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true", REMOVE),
    ("spark.sql.files.ignoreCorruptFiles", "false", "VERIFY TABLE finds damaged files."),
    ("spark.sql.files.ignoreMissingFiles", "false", "FSCK REPAIR TABLE takes missing files out of a table."),
    ("spark.sql.groupByOrdinal", "true", REMOVE),
    ("spark.sql.legacy.timeParserPolicy", "CORRECTED", REMOVE),
    ("spark.sql.orderByOrdinal", "true", REMOVE),
    ("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED", REMOVE),
    ("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED", REMOVE),
    ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS", REMOVE),
    ("spark.sql.parser.escapedStringLiterals", "false", REMOVE),
    ("spark.sql.sources.default", "delta", REMOVE),
    ("spark.sql.storeAssignmentPolicy", "ANSI", ANSI_ONLY),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ", "Write TIMESTAMP_NTZ where you mean it."),
    ("spark.sql.variable.substitute", "true", "Write $${name} for that text itself."),
];

/// Keys that say only how Spark divides and schedules its work. `*` stands for any ending.
const TUNING: &str = "spark.databricks.adaptive.* spark.databricks.delta.autoCompact.* \
    spark.databricks.delta.merge.enableLowShuffle spark.databricks.delta.merge.optimizeInsertOnlyMerge.enabled \
    spark.databricks.delta.merge.optimizeMatchedOnlyMerge.enabled \
    spark.databricks.delta.merge.repartitionBeforeWrite.enabled spark.databricks.delta.optimize.maxFileSize \
    spark.databricks.delta.optimize.maxThreads spark.databricks.delta.optimize.minFileSize \
    spark.databricks.delta.optimize.repartition.enabled spark.databricks.delta.optimizeWrite.* \
    spark.databricks.delta.snapshotPartitions spark.databricks.delta.stats.skipping \
    spark.databricks.delta.vacuum.parallelDelete.* spark.databricks.io.cache.* \
    spark.databricks.optimizer.dynamicFilePruning spark.databricks.photon.enabled spark.default.parallelism \
    spark.sql.adaptive.* spark.sql.autoBroadcastJoinThreshold spark.sql.broadcastTimeout spark.sql.cbo.* \
    spark.sql.codegen.* spark.sql.execution.arrow.* spark.sql.files.maxPartitionBytes \
    spark.sql.files.maxPartitionNum spark.sql.files.maxRecordsPerFile spark.sql.files.minPartitionNum \
    spark.sql.files.openCostInBytes spark.sql.inMemoryColumnarStorage.* spark.sql.join.preferSortMergeJoin \
    spark.sql.optimizer.dynamicPartitionPruning.* spark.sql.optimizer.runtime.* \
    spark.sql.parquet.enableVectorizedReader spark.sql.parquet.filterPushdown spark.sql.shuffle.partitions \
    spark.sql.sources.parallelPartitionDiscovery.* spark.sql.statistics.* use_cached_result";

/// The settings that change what a statement does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub time_zone: Zone,
    /// Whether `INSERT OVERWRITE` replaces only the partitions that it writes to.
    pub dynamic_overwrite: bool,
    /// Whether `VACUUM` refuses less than a table's retention.
    pub retention_check: bool,
}

/// A key that `SET` takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Key {
    pub name: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    TimeZone,
    /// The first is the default.
    Either([&'static str; 2]),
    Fixed {
        value: &'static str,
        way_out: &'static str,
    },
    Tuning,
}

impl Key {
    pub fn named(typed: &str) -> Result<Self> {
        let is = |name: &str| name.eq_ignore_ascii_case(typed);
        if let Some((_, name)) = ALIASES.iter().find(|(alias, _)| is(alias)) {
            return Self::named(name);
        }
        let honoured = [
            (TIME_ZONE, Kind::TimeZone),
            (OVERWRITE_MODE, Kind::Either(["STATIC", "DYNAMIC"])),
            (RETENTION_CHECK, Kind::Either(["true", "false"])),
        ];
        let fixed = FIXED.map(|(name, value, way_out)| (name, Kind::Fixed { value, way_out }));
        let known =
            honoured.into_iter().chain(fixed).chain(TUNING.split(' ').map(|name| (name, Kind::Tuning)));
        for (name, kind) in known.clone() {
            let starts =
                |start: &str| typed.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
            match name.strip_suffix('*') {
                Some(start) if starts(start) => return Ok(Self { name: typed.to_owned(), kind }),
                None if is(name) => return Ok(Self { name: name.to_owned(), kind }),
                _ => {}
            }
        }
        let way_out = match typed.strip_prefix("spark.hadoop.").unwrap_or(typed) {
            key if key.starts_with("fs.") => "Credentials and endpoints come from environment variables.",
            key if key.starts_with("spark.databricks.delta.properties.defaults.") => {
                "Give each table its TBLPROPERTIES."
            }
            _ => "Its manual lists the settings.",
        };
        let unknown = error!(Unsupported, "lakeshift has no setting {typed}. {way_out}");
        Err(unknown.suggest(typed, known.map(|(name, _)| name)))
    }

    /// `value` as it is kept, if the key can take it. No error quotes a value, since a script may set secrets.
    pub fn check(&self, value: &str) -> Result<String> {
        let Self { name, kind } = self;
        match kind {
            Kind::TimeZone if Zone::parse(value).is_none() => bail!(
                InvalidArgument,
                "{name} takes a region such as Europe/Paris, in that case, or UTC, or an offset such as +02:00."
            ),
            Kind::TimeZone | Kind::Tuning => Ok(value.to_owned()),
            Kind::Either([first, second]) => {
                let found = [first, second].into_iter().find(|word| word.eq_ignore_ascii_case(value));
                found
                    .map(|word| (*word).to_owned())
                    .ok_or(error!(InvalidArgument, "{name} takes {first} or {second}."))
            }
            Kind::Fixed { value: ours, .. } if ours.eq_ignore_ascii_case(value) => Ok((*ours).to_owned()),
            Kind::Fixed { value: ours, way_out } => {
                bail!(Unsupported, "In lakeshift, {name} is always {ours}. {way_out}")
            }
        }
    }
}

/// The values that `SET` has given, by their keys' names. Each has passed [`Key::check`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Choices(pub BTreeMap<String, String>);

impl Choices {
    /// What `SET key` shows.
    pub fn value(&self, key: &Key) -> &str {
        let default = match key.kind {
            Kind::TimeZone => "UTC",
            Kind::Either([value, _]) | Kind::Fixed { value, .. } => value,
            Kind::Tuning => "<undefined>",
        };
        self.0.get(&key.name).map_or(default, String::as_str)
    }

    pub(super) fn in_zone(mut self, zone: Zone) -> Self {
        self.0.insert(TIME_ZONE.to_owned(), zone.to_string());
        self
    }

    pub(super) fn settings(&self) -> Settings {
        let chosen = |name| self.0.get(name).map(String::as_str);
        Settings {
            time_zone: chosen(TIME_ZONE).and_then(Zone::parse).unwrap_or_default(),
            dynamic_overwrite: chosen(OVERWRITE_MODE) == Some("DYNAMIC"),
            retention_check: chosen(RETENTION_CHECK) != Some("false"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/sql/session.md");
        let others = ALIASES.iter().flat_map(|(alias, name)| [*alias, *name]).chain([OVERWRITE_MODE]);
        for name in others.chain(FIXED.map(|(name, _, _)| name)).chain(TUNING.split(' ')) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn the_overwrite_mode_ignores_case() {
        let key = Key::named(OVERWRITE_MODE).unwrap();
        for (value, is_dynamic) in [("dynamic", true), ("Static", false)] {
            let choices = Choices([(key.name.clone(), key.check(value).unwrap())].into());
            assert_eq!(choices.settings().dynamic_overwrite, is_dynamic);
        }
    }
}
