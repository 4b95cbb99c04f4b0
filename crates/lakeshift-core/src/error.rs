//! Errors, each with a class to match on and a SQLSTATE.

use std::fmt;
use std::sync::Arc;

/// The result of a lakeshift call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $state:literal;)*) => {
        /// What kind of thing went wrong. Names follow Databricks wherever it has one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum ErrorClass {
            $($(#[$doc])* $variant,)*
        }

        impl ErrorClass {
            /// The name that a message starts with, such as `DELTA_TABLE_ALREADY_EXISTS`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The five-character SQLSTATE code.
            pub fn sqlstate(self) -> &'static str {
                match self { $(Self::$variant => $state,)* }
            }
        }
    };
}

classes! {
    /// The text is not a statement.
    Syntax = "PARSE_SYNTAX_ERROR", "42601";
    /// The statement is well formed, but cannot be planned: an unknown column, say.
    InvalidQuery = "INVALID_QUERY", "42000";
    /// A query failed while it ran: a division by zero or a value out of range, say.
    QueryFailed = "QUERY_FAILED", "22000";
    /// A statement or clause that lakeshift does not implement.
    Unsupported = "UNSUPPORTED_OPERATION", "0A000";
    /// Input beyond a documented limit.
    LimitExceeded = "LIMIT_EXCEEDED", "54000";
    /// A name, column list or other argument that cannot be used.
    InvalidArgument = "INVALID_ARGUMENT", "22023";
    /// A parameter or a variable has no value.
    UnboundParameter = "UNBOUND_SQL_PARAMETER", "42P02";
    /// A path or URL that cannot be used.
    InvalidLocation = "INVALID_LOCATION", "22023";
    /// A location that is, holds or lies in another table's.
    LocationOverlap = "LOCATION_OVERLAP", "42000";
    /// No such catalog or schema.
    SchemaNotFound = "SCHEMA_NOT_FOUND", "42704";
    /// `CREATE SCHEMA` over an existing schema.
    SchemaAlreadyExists = "SCHEMA_ALREADY_EXISTS", "42P06";
    /// `CREATE CATALOG` over an existing catalog.
    CatalogAlreadyExists = "CATALOG_ALREADY_EXISTS", "42P04";
    /// No such storage credential, external location, connection or token.
    ObjectNotFound = "OBJECT_NOT_FOUND", "42704";
    /// `CREATE` over an existing storage credential, external location, connection or token.
    ObjectAlreadyExists = "OBJECT_ALREADY_EXISTS", "42710";
    /// `DROP` of a storage credential, an external location or a connection that something depends on.
    ObjectInUse = "OBJECT_IN_USE", "2BP01";
    /// `DROP` of a catalog or a schema that holds something, without `CASCADE`.
    NotEmpty = "SCHEMA_NOT_EMPTY", "2BP01";
    /// The principal lacks a privilege, or is not the owner.
    PermissionDenied = "INSUFFICIENT_PERMISSIONS", "42501";
    /// A view that reads itself, directly or through others.
    RecursiveView = "RECURSIVE_VIEW", "42K0H";
    /// No table of that name.
    TableNotFound = "TABLE_OR_VIEW_NOT_FOUND", "42P01";
    /// `CREATE` over an existing table.
    TableAlreadyExists = "DELTA_TABLE_ALREADY_EXISTS", "42P07";
    /// `REPLACE` without a target.
    CannotReplaceMissingTable = "DELTA_CANNOT_REPLACE_MISSING_TABLE", "42P01";
    /// No Delta table at a path.
    MissingDeltaTable = "DELTA_MISSING_DELTA_TABLE", "42P01";
    /// The location of a new table holds something else.
    NonEmptyLocation = "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", "42601";
    /// `CREATE TABLE` describes a table other than the one at its location.
    DifferentDefinition = "DELTA_CREATE_TABLE_WITH_DIFFERENT_DEFINITION", "42KD7";
    /// A clone with a path as its target and a different `LOCATION`.
    CloneAmbiguousTarget = "DELTA_CLONE_AMBIGUOUS_TARGET", "42613";
    /// The source of a clone is not a table that can be cloned.
    CloneUnsupportedSource = "DELTA_CLONE_UNSUPPORTED_SOURCE", "0AKDC";
    /// The target of `CLONE … WITH HISTORY` has commits that its source does not.
    ReplicaDiverged = "DELTA_REPLICA_DIVERGED", "55000";
    /// A clone and its source have made changes that `PROMOTE` cannot merge.
    PromoteConflict = "DELTA_PROMOTE_CONFLICT", "55000";
    /// A table would be replaced by its own clone, and lose the commits that it has had since.
    DiscardsCommits = "DELTA_REPLACE_DISCARDS_COMMITS", "55000";
    /// The files of a Parquet folder do not make one table.
    InvalidParquetSource = "DELTA_INVALID_PARQUET_SOURCE", "22KD1";
    /// An Iceberg table's metadata cannot be found or read.
    InvalidIcebergSource = "DELTA_INVALID_ICEBERG_SOURCE", "22KD1";
    /// Plain files cannot be read as the statement describes them.
    InvalidFiles = "INVALID_FILES", "22P04";
    /// The table has no such version.
    VersionNotFound = "DELTA_VERSION_NOT_FOUND", "22003";
    /// A time before the oldest version that can be read.
    TimestampTooEarly = "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", "42816";
    /// A time after the newest version.
    TimestampTooLate = "DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "42816";
    /// The version can no longer be rebuilt from the log.
    TruncatedLog = "DELTA_TRUNCATED_TRANSACTION_LOG", "42K03";
    /// A file of the log does not hold what the protocol requires.
    DamagedLog = "DELTA_DAMAGED_TRANSACTION_LOG", "XX001";
    /// A file that the table needs is gone.
    FileNotFound = "DELTA_FILE_NOT_FOUND", "42K03";
    /// A file that the table needs is short or unreadable.
    DamagedFile = "DELTA_DAMAGED_FILE", "XX001";
    /// A file is in an archive tier of its store, and has to be restored there before it can be read.
    FileArchived = "DELTA_FILE_ARCHIVED", "55000";
    /// The table uses a feature that lakeshift cannot read.
    UnsupportedForRead = "DELTA_UNSUPPORTED_FEATURES_FOR_READ", "56038";
    /// The table uses a feature whose duties this statement cannot meet.
    UnsupportedForWrite = "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE", "56038";
    /// A table property that is unknown, or has a value that it cannot take.
    InvalidProperty = "DELTA_INVALID_TABLE_PROPERTY", "22023";
    /// The table, or one of its files, cannot meet the rules that let Iceberg read it.
    IcebergIncompatible = "DELTA_ICEBERG_COMPAT_VIOLATION", "KD00E";
    /// A `NULL` for a `NOT NULL` column.
    NotNullViolated = "DELTA_NOT_NULL_CONSTRAINT_VIOLATED", "23502";
    /// A row that fails a `CHECK` constraint, an invariant or a generated column's expression.
    CheckViolated = "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "23001";
    /// A statement that would remove rows of an append-only table.
    AppendOnly = "DELTA_CANNOT_MODIFY_APPEND_ONLY", "42809";
    /// Several source rows of a `MERGE` would change one row of its target.
    AmbiguousMerge = "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE", "21506";
    /// `table_changes` over a version at which the change data feed was off.
    MissingChangeData = "DELTA_MISSING_CHANGE_DATA", "KD002";
    /// `table_changes` over a change of schema that its rows cannot be read across.
    IncompatibleChangeData = "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE", "0AKDC";
    /// `VACUUM` with less than the table's retention.
    RetentionTooShort = "DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", "22003";
    /// `DROP TABLE` of a table whose files a shallow clone reads.
    HasClones = "CANNOT_DROP_TABLE_WITH_SHALLOW_CLONES", "42893";
    /// A move or a `VACUUM` has to end before the statement can run.
    TableBusy = "TABLE_BUSY", "55006";
    /// A concurrent commit added rows that this statement should have seen.
    ConcurrentAppend = "DELTA_CONCURRENT_APPEND", "2D521";
    /// A concurrent commit removed a file that this statement read or removes.
    ConcurrentDelete = "DELTA_CONCURRENT_DELETE_READ", "2D521";
    /// A concurrent commit changed the schema or the properties.
    MetadataChanged = "DELTA_METADATA_CHANGED", "2D521";
    /// A concurrent commit changed the protocol.
    ProtocolChanged = "DELTA_PROTOCOL_CHANGED", "2D521";
    /// The storage stopped answering during a commit, which may or may not have taken effect.
    CommitOutcomeUnknown = "DELTA_COMMIT_OUTCOME_UNKNOWN", "40003";
    /// The path is one that a table has moved away from.
    TableMoved = "DELTA_TABLE_MOVED", "55000";
    /// `SET MANAGED` was refused or stopped. The subclass says why.
    SetManagedFailed = "DELTA_ALTER_TABLE_SET_MANAGED_FAILED", "42809";
    /// `UNSET MANAGED` was refused or stopped. The subclass says why.
    UnsetManagedFailed = "DELTA_ALTER_TABLE_UNSET_MANAGED_FAILED", "42809";
    /// `CANCEL MOVE` was refused. The subclass says why.
    CancelMoveFailed = "DELTA_ALTER_TABLE_CANCEL_MOVE_FAILED", "42809";
    /// The disk or the object store failed.
    Storage = "STORAGE_ERROR", "58030";
    /// The catalog's database failed.
    Catalog = "CATALOG_ERROR", "58000";
    /// The Hive Metastore or Glue behind a foreign catalog cannot be reached, or has refused.
    ForeignCatalog = "FOREIGN_CATALOG_ERROR", "HV000";
    /// The cluster cannot be reached or cannot work, or its executors see other storage than the client.
    Cluster = "CLUSTER_ERROR", "58000";
    /// The application cancelled the call.
    Cancelled = "OPERATION_CANCELED", "HY008";
    /// A fault in lakeshift itself.
    Internal = "INTERNAL_ERROR", "XX000";
}

/// An error that prints as `[CLASS] message SQLSTATE: code`.
#[derive(Clone, Debug)]
pub struct Error {
    class: ErrorClass,
    subclass: Option<&'static str>,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// Set if a store, a database or a cluster will give the same answer again.
    pub(crate) refusal: Option<Refusal>,
    /// The full name that nothing has, for a caller who knows which names to suggest.
    pub unknown_name: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// We may not do this.
    Denied,
    NoBucket,
    Other,
}

impl ErrorClass {
    #[doc(hidden)]
    pub fn error(self, message: impl fmt::Display) -> Error {
        let message = message.to_string();
        Error { class: self, subclass: None, message, source: None, refusal: None, unknown_name: None }
    }

    /// Whether another statement got in the way.
    pub(crate) fn is_contention(self) -> bool {
        matches!(
            self,
            Self::ConcurrentAppend
                | Self::ConcurrentDelete
                | Self::MetadataChanged
                | Self::ProtocolChanged
                | Self::TableBusy
        )
    }
}

impl Error {
    /// What kind of thing went wrong.
    pub fn class(&self) -> ErrorClass {
        self.class
    }

    /// The finer reason that some classes give, such as `TIME_WINDOW_EXCEEDED`.
    pub fn subclass(&self) -> Option<&'static str> {
        self.subclass
    }

    /// The cause and the way out, without the class and the SQLSTATE.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the same call can succeed later, with nothing else changed.
    pub fn is_retryable(&self) -> bool {
        use ErrorClass::{Cancelled, Catalog, Cluster, ForeignCatalog, Storage};
        self.class.is_contention()
            || matches!(self.subclass, Some("CONCURRENT_MOVE" | "CONCURRENT_WRITES"))
            || (matches!(self.class, Cancelled | Catalog | Cluster | ForeignCatalog | Storage)
                && self.refusal.is_none())
    }

    /// For a cause that cannot quote a secret. A storage client's can, and goes through `storage::keep_cause`.
    pub(crate) fn caused_by(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    pub fn refused(self, refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..self }
    }

    /// The same failure under another class.
    pub(crate) fn into_class(self, class: ErrorClass) -> Self {
        Self { class, ..self }
    }

    pub(crate) fn because(self, subclass: &'static str) -> Self {
        Self { subclass: Some(subclass), ..self }
    }

    /// Adds a sentence that only a caller higher up can supply.
    pub fn note(self, note: impl fmt::Display) -> Self {
        Self { message: format!("{}. {note}", self.message.trim_end_matches('.')), ..self }
    }

    pub(crate) fn about(self, unknown_name: &dyn fmt::Display) -> Self {
        Self { unknown_name: Some(unknown_name.to_string().into()), ..self }
    }

    /// Adds the one of `known` that `typed` is likeliest to be a slip for, if it is near any.
    pub fn suggest<T: AsRef<str>>(self, typed: &str, known: impl Iterator<Item = T>) -> Self {
        let length = typed.rsplit('.').next().unwrap_or(typed).chars().count();
        let slips = 1..=(length / 3).min(3);
        let near = known.filter(|name| name.as_ref().len().abs_diff(typed.len()) <= 4 * slips.end());
        let near = near
            .map(|name| (strsim::osa_distance(typed, name.as_ref()), name))
            .filter(|(distance, _)| slips.contains(distance));
        match near.min_by_key(|(distance, _)| *distance) {
            Some((_, name)) => self.note(format_args!("Did you mean {}?", name.as_ref())),
            None => self,
        }
    }

    /// Our own error, if a library's error wraps one.
    pub fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source())
            .find_map(|error| error.downcast_ref::<Self>())
            .cloned()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}", self.class.name())?;
        if let Some(subclass) = self.subclass {
            write!(f, ".{subclass}")?;
        }
        write!(f, "] {} SQLSTATE: {}", self.message, self.class.sqlstate())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::within(&error).unwrap_or_else(|| ErrorClass::QueryFailed.error(&error).caused_by(error))
    }
}

/// Builds an [`Error`] of a class from a format string.
macro_rules! error {
    ($class:ident, $($message:tt)*) => {
        $crate::error::ErrorClass::$class.error(format_args!($($message)*))
    };
}

/// Returns an [`Error`] of a class from a format string.
macro_rules! bail {
    ($($arguments:tt)*) => {
        return Err($crate::error::error!($($arguments)*).into())
    };
}

pub(crate) use bail;
pub(crate) use error;
