//! Iceberg metadata over a Delta table's own data files, in the folder `metadata`.
//!
//! Version N of the table is `vN.metadata.json`, with one snapshot, and `version-hint.text` holds the newest N. A
//! *generation* starts with manifests of every live file. Each later append adds one, so that its cost does not
//! grow with the table. Any other commit starts a new generation.

mod manifest;
mod schema;

use futures::TryStreamExt;
use serde_json::{Value, json};
use uuid::Uuid;

use self::manifest::{Manifest, ManifestWriter};
use self::schema::Layout;
use crate::clock::Millis;
use crate::delta::{Action, Add, Log, Snapshot, Version};
use crate::error::Result;
use crate::storage::{FileInfo, Location};

/// Each is a request for every reader.
const MOST_APPENDED_MANIFESTS: u64 = 50;
const FILES_PER_MANIFEST: usize = 100_000;

/// Tells our Avro files from another engine's.
const PREFIX: &str = "lakeshift-";
const GENERATION: &str = "lakeshift.generation";
/// The property that says how we write metadata, and its value. Nothing is built on metadata of another revision.
const REVISION: (&str, &str) = ("lakeshift.revision", "2");

/// Describes `table` to Iceberg readers.
pub async fn publish(table: &Snapshot, now: Millis) -> Result<()> {
    let before = published_before(table).await?;
    let (log, layout) = (&table.log, Layout::of(table, &before)?);
    let earlier = extendable(table, &before).await?;
    let generation = earlier.as_ref().map_or(table.version, |earlier| earlier.generation);
    let new_file = || folder(log).child(&format!("{PREFIX}{generation:020}-{}.avro", Uuid::new_v4()));
    // Sequence number 0 is reserved for tables of Iceberg's first format.
    let writer = ManifestWriter::new(&layout, log, table.version.cast_signed() + 1);

    let (mut manifests, mut adds) =
        earlier.map(|earlier| (earlier.manifests, earlier.added)).unwrap_or_default();
    if generation == table.version {
        let mut live = table.files();
        while let Some(more) = live.next().await? {
            adds.extend(more);
            if adds.len() >= FILES_PER_MANIFEST {
                manifests.push(writer.write(&new_file(), std::mem::take(&mut adds)).await?);
            }
        }
    }
    if !adds.is_empty() {
        manifests.push(writer.write(&new_file(), adds).await?);
    }
    let list = new_file();
    writer.write_list(&list, &manifests).await?;

    let metadata = table_metadata(table, &layout, &list, generation, now);
    log.storage.put(&metadata_file(log, table.version), &metadata.to_string().into_bytes().into()).await?;
    log.storage.put(&hint_file(log), &table.version.to_string().into_bytes().into()).await?;
    if generation == table.version {
        expire(log, now.saturating_sub(table.properties().file_retention()?)).await?;
    }
    Ok(())
}

/// Deletes all that we have published, so that a reader gets an error and never stale rows.
pub async fn withdraw(log: &Log) -> Result<()> {
    let files = own_files(log).await?;
    if !files.is_empty() {
        log.storage.delete(vec![hint_file(log)]).await?;
    }
    log.storage.delete(files.into_iter().map(|(_, file)| file.location).collect()).await
}

fn folder(log: &Log) -> Location {
    log.root.child("metadata")
}

fn hint_file(log: &Log) -> Location {
    folder(log).child("version-hint.text")
}

fn metadata_file(log: &Log, version: Version) -> Location {
    folder(log).child(&format!("v{version}.metadata.json"))
}

struct Extendable {
    generation: Version,
    manifests: Vec<Manifest>,
    added: Vec<Add>,
}

/// Our metadata for the version before, or null.
async fn published_before(table: &Snapshot) -> Result<Value> {
    let (log, Some(before)) = (&table.log, table.version.checked_sub(1)) else { return Ok(Value::Null) };
    let bytes = log.storage.read(&metadata_file(log, before)).await?;
    let metadata: Value = serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default();
    // A folder that was copied by hand describes the files of the original.
    let is_ours = metadata["table-uuid"] == table_uuid(table) && metadata["location"] == log.root.to_string();
    Ok(if is_ours && metadata["properties"][REVISION.0] == REVISION.1 { metadata } else { Value::Null })
}

/// What `metadata` published for the version before, if `table` only appends to that.
async fn extendable(table: &Snapshot, metadata: &Value) -> Result<Option<Extendable>> {
    let (log, before) = (&table.log, table.version.saturating_sub(1));
    let generation =
        metadata["properties"][GENERATION].as_str().and_then(|text| text.parse::<Version>().ok());
    let generation =
        generation.filter(|first| (before.saturating_sub(MOST_APPENDED_MANIFESTS)..=before).contains(first));
    let list = metadata["snapshots"][0]["manifest-list"].as_str().and_then(|list| list.rsplit('/').next());
    let (Some(generation), Some(list)) = (generation, list) else { return Ok(None) };

    let (mut added, mut is_blind, mut only_adds) = (Vec::new(), false, true);
    let visit = |_, action: &Action| {
        match action {
            Action::CommitInfo(info) => is_blind = info.is_blind_append() == Some(true),
            // An add that changes no data may name a file that is live already.
            Action::Add(add) if is_blind && add.data_change => added.push(add.clone()),
            Action::Txn(_) | Action::DomainMetadata(_) => {}
            _ => only_adds = false,
        }
        Ok(())
    };
    table.visit_commits(vec![table.version], visit).await?;
    let list = if only_adds { log.storage.read(&folder(log).child(list)).await? } else { None };
    let manifests = list.and_then(|list| manifest::read_list(&list));
    Ok(manifests.map(|manifests| Extendable { generation, manifests, added }))
}

fn table_uuid(table: &Snapshot) -> String {
    let id = &table.definition.metadata.id;
    Uuid::try_parse(id).unwrap_or_else(|_| Uuid::new_v5(&Uuid::NAMESPACE_URL, id.as_bytes())).to_string()
}

fn table_metadata(
    table: &Snapshot,
    layout: &Layout,
    list: &Location,
    generation: Version,
    now: Millis,
) -> Value {
    let snapshot = table.version + 1;
    json!({
        "format-version": 2,
        "table-uuid": table_uuid(table),
        "location": table.root().to_string(),
        "last-sequence-number": snapshot,
        "last-updated-ms": now,
        "last-column-id": layout.last_column_id,
        "current-schema-id": layout.schema["schema-id"],
        "schemas": [layout.schema],
        "default-spec-id": layout.spec_id,
        "partition-specs": [{ "spec-id": layout.spec_id, "fields": layout.partition_spec() }],
        "last-partition-id": schema::partition_id(layout.partitions.len()) - 1,
        "default-sort-order-id": 0,
        "sort-orders": [{ "order-id": 0, "fields": [] }],
        "properties": {
            "delta-version": table.version.to_string(),
            "schema.name-mapping.default": layout.name_mapping.to_string(),
            GENERATION: generation.to_string(),
            REVISION.0: REVISION.1,
        },
        "current-snapshot-id": snapshot,
        "refs": { "main": { "snapshot-id": snapshot, "type": "branch" } },
        "snapshots": [{
            "snapshot-id": snapshot,
            "sequence-number": snapshot,
            "timestamp-ms": now,
            "manifest-list": list.to_string(),
            "summary": { "operation": if generation == table.version { "overwrite" } else { "append" } },
            "schema-id": layout.schema["schema-id"],
        }],
        "snapshot-log": [{ "snapshot-id": snapshot, "timestamp-ms": now }],
    })
}

/// Deletes the generations that had been replaced by `cutoff`, whose data files `VACUUM` may take too.
async fn expire(log: &Log, cutoff: Millis) -> Result<()> {
    let files = own_files(log).await?;
    let old =
        files.iter().filter(|(_, file)| file.location.name().starts_with(PREFIX) && file.modified < cutoff);
    let kept = old.map(|(generation, _)| *generation).max().unwrap_or(0);
    let expired = files.into_iter().filter(|(version, _)| *version < kept);
    log.storage.delete(expired.map(|(_, file)| file.location).collect()).await
}

/// Each metadata file with its version, and then each Avro file with its generation.
async fn own_files(log: &Log) -> Result<Vec<(Version, FileInfo)>> {
    let files: Vec<_> = log.storage.list(&folder(log), "").try_collect().await?;
    let numbered = |number: fn(&str) -> Option<&str>| {
        let numbered = move |file: &FileInfo| {
            Some((number(file.location.name())?.parse::<Version>().ok()?, file.clone()))
        };
        files.iter().filter_map(numbered).collect::<Vec<_>>()
    };
    let manifests = numbered(|name| name.strip_prefix(PREFIX)?.get(..20));
    let Some(first) = manifests.iter().map(|(generation, _)| *generation).min() else {
        return Ok(Vec::new());
    };
    let mut own = numbered(|name| name.strip_prefix('v')?.strip_suffix(".metadata.json"));
    own.retain(|(version, _)| *version >= first);
    own.extend(manifests);
    Ok(own)
}
