//! Makes the table of a `CREATE EXTERNAL TABLE` that came through lakeshift. The app's own SQL keeps DataFusion's.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::DFSchema;
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::datasource::listing_table_factory::ListingTableFactory;
use datafusion::logical_expr::CreateExternalTable;
use futures::TryStreamExt;
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::storage::Location;
use lakeshift_core::zone::Zone;

use super::csv::CsvTable;
use super::forget_listing;
use super::listing::{self, PlainFile};
use crate::error::{Error, Result, bail, error};

const FORMAT: &str = "lakeshift.format";
const ZONE: &str = "lakeshift.zone";
/// Arrow quotes all of a line that it cannot read.
const MAX_CAUSE: usize = 300;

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
        // A name such as `report[1].csv` is no wildcard if it is there.
        for text in command.locations.iter_mut().filter(|text| text.contains(['*', '?', '['])) {
            if let Some(path) =
                Location::parse(text).ok().and_then(|at| at.local_path()).filter(|path| path.exists())
            {
                *text = Location::from_path(&path)?.url() + if path.is_dir() { "/" } else { "" };
            }
        }
        let locations =
            command.locations.iter().map(ListingTableUrl::parse).collect::<Result<Vec<_>, _>>()?;
        let format = command.file_type.to_uppercase();
        if format == "CSV" {
            return Ok(Arc::new(CsvTable::open(session, &command, locations, zone).await?));
        }
        let files = listing::list(session, &locations).await?;
        forget_listing(session, &command.name)?;
        let is_json = format.ends_with("JSON");
        if !command.schema.fields().is_empty() {
            respell(session, &mut command).await?;
        } else if is_json {
            // A key that the first rows lack would be left out.
            command.options.entry("format.schema_infer_max_rec".into()).or_insert(i64::MAX.to_string());
        }
        let table = ListingTableFactory::new().create(session, &command).await.map_err(|cause| match Error::from(cause) {
            cause if is_json => error!(
                InvalidFiles,
                "Cannot read {} as JSON: {} Each line has to hold one object, in UTF-8 without a byte order mark, and a key \
                 one type. CREATE EXTERNAL TABLE can declare the types, and OPTIONS ('format.compression' 'gzip').",
                command.locations.join(", "),
                cause.message().chars().take(MAX_CAUSE).collect::<String>()
            ),
            cause => cause,
        })?;
        if let Some(table) = table.downcast_ref::<ListingTable>() {
            check_reads(session, table, &files).await?;
        }
        Ok(table)
    }
}

/// Gives each declared column the spelling that the files have. DataFusion would read nulls for one in another case.
async fn respell(session: &dyn Session, command: &mut CreateExternalTable) -> Result<()> {
    let undeclared =
        CreateExternalTable { schema: DFSchema::empty().into(), order_exprs: Vec::new(), ..command.clone() };
    // Columns are also declared because they cannot be inferred.
    let Ok(stored) =
        ListingTableFactory::new().create(session, &undeclared).await.map(|table| table.schema())
    else {
        return Ok(());
    };
    let fields = command.schema.fields().iter().map(|field| {
        let exact = stored.fields().iter().find(|stored| stored.name() == field.name());
        let found =
            exact.or_else(|| stored.fields().iter().find(|stored| same_name(stored.name(), field.name())));
        field.as_ref().clone().with_name(found.unwrap_or(field).name())
    });
    command.schema = Arc::new(Schema::new(Vec::from_iter(fields)).try_into()?);
    Ok(())
}

/// DataFusion chooses the files itself, by other rules than ours.
async fn check_reads(session: &dyn Session, table: &ListingTable, files: &[PlainFile]) -> Result<()> {
    let mut read = BTreeSet::new();
    for location in table.table_paths() {
        let store = session.runtime_env().object_store(location)?;
        let found: Vec<_> = location
            .list_all_files(session, &store, &table.options().file_extension)
            .await?
            .try_collect()
            .await?;
        read.extend(found.into_iter().filter(|file| file.size > 0).map(|file| file.location));
    }
    if let Some(file) = files.iter().find(|file| !read.remove(&file.meta.location)) {
        bail!(
            InvalidFiles,
            "{} would be passed over, for its ending or its subfolder. Move it away, or choose the files with a wildcard.",
            file.name
        );
    }
    if let Some(file) = read.first() {
        bail!(
            InvalidFiles,
            "The hidden file {file} would be read as data. Move it away, or choose the files with a wildcard, such as part-*."
        );
    }
    Ok(())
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
