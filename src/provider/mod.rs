//! Delta tables and the catalog, as DataFusion sees them.

mod catalog;
mod pruning;
mod scan;
mod sort;
mod table;

use datafusion::error::DataFusionError;

pub(crate) use self::catalog::{Catalogs, WarehouseCatalog};
pub(crate) use self::pruning::Pruner;
pub(crate) use self::sort::sort_by_last_column;
pub(crate) use self::table::DeltaTable;
use crate::error::{Error, ErrorClass};

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(error.into())
    }
}

/// Finds lakeshift's own error inside DataFusion's, or else gives DataFusion's a class.
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::within(&error) {
            return ours;
        }
        let root = error.find_root();
        let class = match root {
            DataFusionError::SQL(cause, _) => return cause.as_ref().clone().into(),
            DataFusionError::Plan(_)
            | DataFusionError::SchemaError(_, _)
            | DataFusionError::Configuration(_) => ErrorClass::InvalidQuery,
            DataFusionError::NotImplemented(_) => ErrorClass::Unsupported,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorClass::Storage,
            _ => ErrorClass::QueryFailed,
        };
        // Our names ignore case, so DataFusion's hint about that would mislead.
        let message = root.message();
        let (message, _) = message.split_once("Column names are case sensitive").unwrap_or((&message, ""));
        class.error(crate::storage::redact(message.trim_end()))
    }
}
