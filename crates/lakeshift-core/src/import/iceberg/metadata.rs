//! An Iceberg table's metadata file, and which one is current.

use std::collections::BTreeMap;
use std::io::Read;

use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::Value;

use super::invalid;
use crate::error::{Result, bail};
use crate::import::parquet::is_iceberg_metadata;
use crate::storage::{Location, Storage};

/// The first format may have `schema` and `partition-spec` in place of the lists.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub table_uuid: Option<String>,
    pub last_column_id: i64,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    #[serde(default)]
    schemas: Vec<Value>,
    current_schema_id: Option<i64>,
    schema: Option<Value>,
    #[serde(default)]
    partition_specs: Vec<Spec>,
    #[serde(default)]
    pub default_spec_id: i64,
    #[serde(default)]
    partition_spec: Vec<SpecField>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    snapshots: Vec<IcebergSnapshot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Spec {
    spec_id: i64,
    fields: Vec<SpecField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SpecField {
    pub source_id: i64,
    pub transform: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct IcebergSnapshot {
    snapshot_id: i64,
    pub manifest_list: Option<String>,
    /// In place of the list, in early tables.
    #[serde(default)]
    pub manifests: Vec<String>,
}

impl Metadata {
    pub async fn read(storage: &Storage, file: &Location) -> Result<Self> {
        let Some(bytes) = storage.read(file).await? else {
            bail!(InvalidIcebergSource, "There is no file {file}. Check the path.");
        };
        let mut text = Vec::new();
        match file.name().ends_with(".gz") || file.name().ends_with(".gz.metadata.json") {
            true => {
                _ = flate2::read::GzDecoder::new(&bytes[..])
                    .read_to_end(&mut text)
                    .map_err(|e| invalid(file, e))?
            }
            false => text = bytes.into(),
        }
        let all: Value = serde_json::from_slice(&text).map_err(|e| invalid(file, e))?;
        if let Some(version @ 3..) = all["format-version"].as_u64() {
            bail!(
                Unsupported,
                "{file} has Iceberg's format version {version}, and lakeshift reads 1 and 2. Export its rows as Parquet."
            );
        }
        serde_json::from_value(all).map_err(|e| invalid(file, e))
    }

    /// Only a catalog knows for certain. A folder leaves no doubt if one file has the highest number, and all are of one table.
    pub async fn current(storage: &Storage, root: &Location) -> Result<Location> {
        let (folder, mut by_number) = (root.child("metadata"), BTreeMap::<_, Vec<_>>::new());
        for file in storage.list(&folder, "").try_collect::<Vec<_>>().await? {
            let name = file.location.name();
            if is_iceberg_metadata(name) && !name.starts_with('.') && file.location.parent() == folder {
                let number =
                    name.trim_start_matches('v').split(['-', '.']).next().filter(|number| number.len() != 8);
                // A file without a number is a commit that has yet to get its name.
                by_number
                    .entry(number.and_then(|number| number.parse::<u64>().ok()))
                    .or_default()
                    .push(file.location);
            }
        }
        let Some((number, newest)) = by_number.pop_last() else {
            bail!(
                InvalidIcebergSource,
                "There is no Iceberg table at {root}: it has no metadata/*.metadata.json. Check the path."
            );
        };
        let doubt = |other: &Location| {
            bail!(
                InvalidIcebergSource,
                "Either {} or {} may be the current metadata of {root}. Name the file that the table's catalog has.",
                newest[0].name(),
                other.name()
            )
        };
        if let Some(other) = newest.get(1) {
            return doubt(other);
        }
        // A table that was dropped and made again counts from the start, and a Hadoop catalog numbers in its own way.
        let (id, is_hadoops) = (Self::read(storage, &newest[0]).await?.table_uuid, |file: &Location| {
            file.name().starts_with('v')
        });
        for (_, files) in by_number.iter().filter(|(other, _)| number.is_some() && other.is_some()) {
            for file in files {
                if is_hadoops(file) != is_hadoops(&newest[0])
                    || (files.len() > 1 && Self::read(storage, file).await?.table_uuid != id)
                {
                    return doubt(file);
                }
            }
        }
        Ok(newest[0].clone())
    }

    pub fn schema(&self) -> Option<&Value> {
        self.schemas
            .iter()
            .find(|schema| schema["schema-id"].as_i64() == self.current_schema_id)
            .or(self.schema.as_ref())
    }

    pub fn spec(&self, id: i64) -> Option<&[SpecField]> {
        let listed = self.partition_specs.iter().find(|spec| spec.spec_id == id).map(|spec| &spec.fields[..]);
        listed.or(self.partition_specs.is_empty().then_some(&self.partition_spec))
    }

    /// `None` for a table that has never had a row.
    pub fn snapshot(&self, file: &Location) -> Result<Option<&IcebergSnapshot>> {
        let Some(id) = self.current_snapshot_id.filter(|id| *id != -1) else { return Ok(None) };
        let found = self.snapshots.iter().find(|snapshot| snapshot.snapshot_id == id);
        found.map(Some).ok_or_else(|| invalid(file, "it lacks its current snapshot"))
    }
}
