//! Table properties: the ones that Delta defines, their values, and their defaults.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use parquet::basic::Compression;
use serde::{Deserialize, Deserializer, Serialize};

use crate::clock::{DAY, Millis, display_span, parse_span};
use crate::error::{Result, bail, error};

pub(crate) const APPEND_ONLY: &str = "delta.appendOnly";
pub(crate) const CHANGE_DATA_FEED: &str = "delta.enableChangeDataFeed";
const CODEC: &str = "delta.parquet.compression.codec";
pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const FEATURE_PREFIX: &str = "delta.feature.";
pub(crate) const ICEBERG_COMPAT_V2: &str = "delta.enableIcebergCompatV2";
pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub const MIN_READER_VERSION: &str = "delta.minReaderVersion";
pub const MIN_WRITER_VERSION: &str = "delta.minWriterVersion";
pub(crate) const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
pub(crate) const ROW_TRACKING: &str = "delta.enableRowTracking";
pub(crate) const ROW_ID_COLUMN: &str = "delta.rowTracking.materializedRowIdColumnName";
pub(crate) const ROW_VERSION_COLUMN: &str = "delta.rowTracking.materializedRowCommitVersionColumnName";
pub const TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub(crate) const TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
pub(crate) const TIMESTAMPS_SINCE_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
pub(crate) const TYPE_WIDENING: &str = "delta.enableTypeWidening";
pub const UNIFORM: &str = "delta.universalFormat.enabledFormats";
/// Set while a move has UniForm switched off, so that a rerun knows to switch it on again.
pub(crate) const UNIFORM_PAUSED: &str = "lakeshift.uniformPaused";

/// Each with its default.
const FILE_RETENTION: (&str, Millis) = ("delta.deletedFileRetentionDuration", 7 * DAY);
const LOG_RETENTION: (&str, Millis) = ("delta.logRetentionDuration", 30 * DAY);
const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";

/// The values that a property can take.
#[derive(Clone, Copy)]
enum Kind {
    Boolean,
    Between(i64, i64),
    Interval,
    OneOf(&'static [&'static str]),
    Text,
    /// Asks for something that lakeshift does not do, so it can only be switched off.
    OnlyOff,
    /// Kept by the writer, not set by hand.
    Internal,
}

const POSITIVE: Kind = Kind::Between(1, i32::MAX as i64);

const KNOWN: &[(&str, Kind)] = &[
    (APPEND_ONLY, Kind::Boolean),
    ("delta.autoOptimize", Kind::Boolean),
    ("delta.autoOptimize.autoCompact", Kind::OneOf(&["true", "false", "auto", "legacy"])),
    ("delta.autoOptimize.optimizeWrite", Kind::Boolean),
    ("delta.checkpoint.writeStatsAsJson", Kind::Boolean),
    ("delta.checkpoint.writeStatsAsStruct", Kind::Boolean),
    ("delta.checkpointInterval", POSITIVE),
    ("delta.checkpointPolicy", Kind::OneOf(&["classic", "v2"])),
    ("delta.checkpointRetentionDuration", Kind::Interval),
    (MAPPING_MODE, Kind::OneOf(&["none", "name", "id"])),
    (MAX_COLUMN_ID, Kind::Internal),
    ("delta.compatibility.symlinkFormatManifest.enabled", Kind::OnlyOff),
    ("delta.dataSkippingNumIndexedCols", Kind::Between(-1, i32::MAX as i64)),
    ("delta.dataSkippingStatsColumns", Kind::Text),
    ("delta.dataSkippingStringPrefixLength", Kind::Between(0, i32::MAX as i64)),
    ("delta.deletedFileRetentionDuration", Kind::Interval),
    (CHANGE_DATA_FEED, Kind::Boolean),
    ("delta.enableDeletionVectors", Kind::Boolean),
    ("delta.enableExpiredLogCleanup", Kind::Boolean),
    ("delta.enableIcebergCompatV1", Kind::OnlyOff),
    (ICEBERG_COMPAT_V2, Kind::Boolean),
    ("delta.enableIcebergCompatV3", Kind::OnlyOff),
    (TIMESTAMPS, Kind::Boolean),
    (ROW_TRACKING, Kind::Boolean),
    (TYPE_WIDENING, Kind::Boolean),
    ("delta.enableVariantShredding", Kind::OnlyOff),
    (TIMESTAMPS_SINCE_TIME, Kind::Internal),
    (TIMESTAMPS_SINCE_VERSION, Kind::Internal),
    ("delta.isolationLevel", Kind::OneOf(&["Serializable", "WriteSerializable"])),
    ("delta.logRetentionDuration", Kind::Interval),
    (MIN_READER_VERSION, Kind::Between(1, 3)),
    (MIN_WRITER_VERSION, Kind::Between(1, 7)),
    (CODEC, Kind::OneOf(&["uncompressed", "none", "snappy", "gzip", "lz4", "lz4_raw", "zstd"])),
    ("delta.randomPrefixLength", POSITIVE),
    ("delta.randomizeFilePrefixes", Kind::Boolean),
    (PROTECTED_BEFORE, Kind::Internal),
    (ROW_ID_COLUMN, Kind::Internal),
    (ROW_VERSION_COLUMN, Kind::Internal),
    ("delta.rowTrackingSuspended", Kind::Internal),
    ("delta.setTransactionRetentionDuration", Kind::Interval),
    ("delta.targetFileSize", Kind::Text),
    ("delta.tuneFileSizesForRewrites", Kind::Boolean),
    (UNIFORM, Kind::Text),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    /// Makes `key` what it is in `other`, set or not.
    pub fn adopt(&mut self, key: &str, other: &Self) {
        match other.text(key) {
            Some(value) => self.set(key, value),
            None => _ = self.0.remove(key),
        }
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.text(key)?.trim().to_ascii_lowercase().parse().ok()
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.flag(key) == Some(true)
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        self.text(key)?.trim().parse().ok()
    }

    pub(crate) fn has_uniform(&self) -> bool {
        self.text(UNIFORM).is_some_and(|formats| !formats.trim().is_empty())
    }

    /// Each `CHECK` constraint's name and expression.
    pub fn constraints(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(key, sql)| Some((strip_prefix(key, CONSTRAINT_PREFIX)?, sql.as_str())))
    }

    pub(crate) fn checkpoint_interval(&self) -> u64 {
        self.number("delta.checkpointInterval").filter(|interval| *interval > 0).map_or(10, i64::unsigned_abs)
    }

    /// How long a removed file is kept.
    pub(crate) fn file_retention(&self) -> Result<Millis> {
        self.interval(FILE_RETENTION)
    }

    /// How long a commit stays in the log, or `None` for ever.
    pub(crate) fn log_retention(&self) -> Result<Option<Millis>> {
        let cleans = self.flag(LOG_CLEANUP) != Some(false);
        cleans.then(|| self.interval(LOG_RETENTION)).transpose()
    }

    /// Takes over each setting by which `current` keeps old versions for longer, unless it is among those `typed`.
    pub(crate) fn keep_longer_retention(&mut self, current: &Self, typed: &[(String, String)]) {
        // A retention that cannot be read stops every clean-up.
        let span = |properties: &Self, retention| properties.interval(retention).unwrap_or(Millis::MAX);
        let keeps_log = |properties: &Self| properties.flag(LOG_CLEANUP) == Some(false);
        let spans =
            [FILE_RETENTION, LOG_RETENTION].map(|kind| (kind.0, span(self, kind) < span(current, kind)));
        for (key, is_shorter) in
            spans.into_iter().chain([(LOG_CLEANUP, keeps_log(current) && !keeps_log(self))])
        {
            if is_shorter && !typed.iter().any(|(typed, _)| typed.eq_ignore_ascii_case(key)) {
                self.adopt(key, current);
            }
        }
    }

    /// A retention that cannot be read is an error, since a default could delete what the owner meant to keep.
    fn interval(&self, (key, default): (&str, Millis)) -> Result<Millis> {
        let Some(text) = self.text(key) else { return Ok(default) };
        parse_span(text).ok_or_else(|| {
            error!(InvalidProperty, "{key} is {text:?}. Set it to an interval such as '7 days'.")
        })
    }

    /// How new files are compressed. The protocol lets a writer fall back from a codec that it does not know.
    pub fn compression(&self) -> Compression {
        match self.text(CODEC).unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "uncompressed" | "none" => Compression::UNCOMPRESSED,
            "gzip" => Compression::GZIP(Default::default()),
            "lz4" => Compression::LZ4,
            "lz4_raw" => Compression::LZ4_RAW,
            "zstd" => Compression::ZSTD(Default::default()),
            _ => Compression::SNAPPY,
        }
    }

    pub(crate) fn target_file_size(&self) -> u64 {
        self.text("delta.targetFileSize").and_then(parse_size).unwrap_or(256 << 20)
    }
}

impl Deref for Properties {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Properties {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Old versions of delta-rs wrote `null` for a property that is not set.
impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, Option<String>>::deserialize(deserializer)?;
        Ok(Self(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()))
    }
}

pub fn strip_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = key.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn known(key: &str) -> Option<&'static (&'static str, Kind)> {
    KNOWN.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))
}

/// Delta's own keys are typed in any case and stored in one.
pub fn stored_key(key: &str) -> String {
    match (known(key), strip_prefix(key, CONSTRAINT_PREFIX)) {
        (Some((name, _)), _) => (*name).to_owned(),
        (None, Some(_)) => key.to_lowercase(),
        (None, None) => key.to_owned(),
    }
}

pub fn is_internal(key: &str) -> bool {
    matches!(known(key), Some((_, Kind::Internal))) || strip_prefix(key, "lakeshift.").is_some()
}

/// Checks a property that a user sets, and returns its value as it is stored.
pub fn validate(key: &str, value: &str) -> Result<String> {
    if is_internal(key) {
        bail!(InvalidProperty, "{key} is kept by the table's writers, and cannot be set.");
    }
    if key.trim().is_empty() {
        bail!(InvalidProperty, "A table property needs a name.");
    }
    let Some((key, kind)) = known(key) else {
        if strip_prefix(key, "delta.").is_some() && strip_prefix(key, CONSTRAINT_PREFIX).is_none() {
            bail!(InvalidProperty, "{key} is not a Delta property that lakeshift knows. Check its spelling.");
        }
        return Ok(value.to_owned());
    };
    let trimmed = value.trim();
    let one_of = |values: &[&str]| {
        let found = values.iter().find(|allowed| allowed.eq_ignore_ascii_case(trimmed));
        found.map(|found| (*found).to_owned()).ok_or_else(|| format!("one of {}", values.join(", ")))
    };
    let valid_if = |valid: bool, expected: String| if valid { Ok(trimmed.to_owned()) } else { Err(expected) };
    let stored = match *kind {
        Kind::Boolean => one_of(&["true", "false"]),
        Kind::OneOf(values) => one_of(values),
        Kind::Between(least, most) => valid_if(
            trimmed.parse().is_ok_and(|number| (least..=most).contains(&number)),
            format!("a whole number from {least} to {most}"),
        ),
        // The kernel takes only this spelling, and would fall back to its default for another.
        Kind::Interval => parse_span(trimmed)
            .map(|span| format!("interval {}", display_span(span)))
            .ok_or("an interval such as '7 days'".to_owned()),
        Kind::Text if *key == "delta.targetFileSize" => {
            valid_if(parse_size(trimmed).is_some(), "a size such as '128mb'".to_owned())
        }
        Kind::Text if *key == UNIFORM => {
            one_of(&["iceberg", ""]).map_err(|_| "'iceberg', or '' to switch UniForm off".to_owned())
        }
        Kind::Text | Kind::Internal => Ok(value.to_owned()),
        Kind::OnlyOff => match one_of(&["false"]) {
            Err(_) => {
                bail!(Unsupported, "lakeshift can switch {key} off, but not on. Set it with another engine.")
            }
            off => off,
        },
    };
    stored.map_err(|expected| error!(InvalidProperty, "{key} cannot be {value:?}. It takes {expected}."))
}

fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.trim_end_matches('b');
    let shift = text.chars().last().and_then(|unit| "kmg".find(unit)).map_or(0, |index| 10 * (index + 1));
    let number: u64 = text.trim_end_matches(['k', 'm', 'g']).trim().parse().ok()?;
    number.checked_mul(1 << shift).filter(|size| *size > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_a_unit_or_none() {
        assert_eq!(
            [parse_size("100"), parse_size("2MB"), parse_size("0"), parse_size("big")],
            [Some(100), Some(2 << 20), None, None]
        );
    }
}
