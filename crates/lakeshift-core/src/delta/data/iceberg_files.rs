//! Whether Iceberg would read a table's data files as Delta does.

use arrow::datatypes::{DataType as Arrow, Field, Fields};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::Type;

use crate::delta::parquet_file::{ParquetFile, calendar};
use crate::delta::{Add, Definition, Snapshot, schema};
use crate::error::{Result, bail};
use crate::storage::CONCURRENCY;

impl Snapshot {
    /// Refuses to put this version's files under `new`, if that opens them to Iceberg and Iceberg would misread one.
    pub(crate) async fn check_files_suit(&self, new: &Definition) -> Result<()> {
        let old = &self.definition;
        if !new.has_iceberg_compat()
            || (old.has_iceberg_compat() && (old.publishes_iceberg() || !new.publishes_iceberg()))
        {
            return Ok(());
        }
        let columns: Fields = new.schema()?.columns.into_iter().map(|column| column.physical).collect();
        let mut files = self.files();
        while let Some(adds) = files.next().await? {
            let check = |add| self.check_file_suits(add, &columns);
            futures::stream::iter(adds).map(check).buffered(CONCURRENCY).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn check_file_suits(&self, add: Add, columns: &Fields) -> Result<()> {
        let location = self.root().resolve(&add.path)?;
        if add.deletion_vector.is_some() {
            bail!(
                IcebergIncompatible,
                "Iceberg would read the deleted rows of {location}, which has a deletion vector. Run OPTIMIZE first."
            );
        }
        let file = ParquetFile::open(&self.log.storage, &location, add.size).await?;
        let leaves = file.parquet_schema().columns();
        let numbered = file.schema().fields().iter().any(|field| field_id(field).is_some());
        let cause = if leaves.iter().any(|leaf| leaf.physical_type() == Type::INT96) {
            "stores timestamps as INT96"
        } else if (0..leaves.len()).any(|leaf| calendar::moves_values(file.metadata(), leaf)) {
            "has ancient dates in Spark's legacy calendar"
        } else if numbered && !ids_agree(file.schema().fields(), columns) {
            "has other field ids than the table"
        } else {
            return Ok(());
        };
        bail!(
            IcebergIncompatible,
            "Iceberg cannot read {location}, which {cause}. Rewrite the table with CREATE OR REPLACE TABLE … \
             TBLPROPERTIES (…) AS SELECT."
        )
    }
}

fn field_id(field: &Field) -> Option<&String> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)
}

/// Iceberg goes by a file's ids if it has any, where Delta may go by its names.
fn ids_agree(stored: &Fields, wanted: &Fields) -> bool {
    fn same(stored: &Field, wanted: &Field) -> bool {
        field_id(stored) == field_id(wanted)
            && match (stored.data_type(), wanted.data_type()) {
                (Arrow::Struct(stored), Arrow::Struct(wanted)) => ids_agree(stored, wanted),
                (Arrow::List(stored), Arrow::List(wanted))
                | (Arrow::Map(stored, _), Arrow::Map(wanted, _)) => same(stored, wanted),
                _ => true,
            }
    }
    stored.iter().all(|stored| {
        match wanted.iter().find(|wanted| schema::same_name(stored.name(), wanted.name())) {
            Some(wanted) => same(stored, wanted),
            None => {
                field_id(stored).is_none() || wanted.iter().all(|wanted| field_id(wanted) != field_id(stored))
            }
        }
    })
}
