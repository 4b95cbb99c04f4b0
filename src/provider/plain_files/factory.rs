//! Makes the table of a `CREATE EXTERNAL TABLE` that came through lakeshift. The app's own SQL keeps DataFusion's.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::datasource::listing_table_factory::ListingTableFactory;
use datafusion::logical_expr::CreateExternalTable;
use futures::TryStreamExt;
use lakeshift_core::zone::Zone;

use super::csv::CsvTable;
use super::{forget_listing, listing};
use crate::error::{Result, bail};

const FORMAT: &str = "lakeshift.format";
const ZONE: &str = "lakeshift.zone";

#[derive(Debug)]
pub(crate) struct PlainFiles;

impl PlainFiles {
    /// The file type under which the session knows this factory.
    pub const NAME: &str = "LAKESHIFT FILES";

    /// Has the session hand the command to this factory, unless it is for a format of the app's own.
    pub fn take_over(command: &mut CreateExternalTable, zone: Zone) {
        if ["CSV", "JSON", "NDJSON", "PARQUET", "ARROW"].contains(&command.file_type.to_uppercase().as_str())
            && !command.unbounded
        {
            let format = std::mem::replace(&mut command.file_type, Self::NAME.into());
            command.options.extend([(FORMAT.into(), format), (ZONE.into(), zone.to_string())]);
        }
    }

    pub async fn open(
        session: &dyn Session,
        mut command: CreateExternalTable,
        zone: Zone,
    ) -> Result<Arc<dyn TableProvider>> {
        let locations =
            command.locations.iter().map(ListingTableUrl::parse).collect::<Result<Vec<_>, _>>()?;
        let format = command.file_type.to_uppercase();
        if format == "CSV" {
            return Ok(Arc::new(CsvTable::open(session, &command, locations, zone).await?));
        }
        let mut unread = listing::list(session, &locations).await?;
        if format.ends_with("JSON") {
            // A key that the first rows lack would be left out.
            command.options.entry("format.schema_infer_max_rec".into()).or_insert(i64::MAX.to_string());
        }
        forget_listing(session, &command.name)?;
        let table = ListingTableFactory::new().create(session, &command).await?;
        if let Some(table) = table.downcast_ref::<ListingTable>() {
            let mut read = std::collections::HashSet::new();
            for location in table.table_paths() {
                let store = session.runtime_env().object_store(location)?;
                let files = location.list_all_files(session, &store, &table.options().file_extension).await?;
                read.extend(files.map_ok(|file| file.location).try_collect::<Vec<_>>().await?);
            }
            unread.retain(|file| !read.contains(&file.meta.location));
            if let Some(file) = unread.first() {
                bail!(
                    InvalidFiles,
                    "{} would be passed over, for its ending or its subfolder. Move it away, or choose the files with a wildcard.",
                    file.name
                );
            }
        }
        Ok(table)
    }
}

#[async_trait]
impl TableProviderFactory for PlainFiles {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let mut command = command.clone();
        command.file_type = command.options.remove(FORMAT).unwrap_or_default();
        let zone = command.options.remove(ZONE).and_then(|name| Zone::parse(&name)).unwrap_or_default();
        Ok(Self::open(session, command, zone).await?)
    }
}
