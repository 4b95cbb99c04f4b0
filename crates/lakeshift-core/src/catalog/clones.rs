//! Which table and which schema was cloned from which. No clean-up uses this: what keeps files is a hold.

use super::database::{Query, Row, damaged};
use super::{Catalog, SchemaName};
use crate::delta::Version;
use crate::error::Result;
use crate::storage::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloneKind {
    Deep,
    Shallow,
    Replica,
    Detached,
}

impl CloneKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deep => "DEEP",
            Self::Shallow => "SHALLOW",
            Self::Replica => "REPLICA",
            Self::Detached => "DETACHED",
        }
    }
}

/// One version of the Delta table that had this id at this location.
#[derive(Clone, Debug, PartialEq)]
pub struct TableVersion {
    pub root: Location,
    pub id: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CloneRecord {
    pub clone: TableVersion,
    pub source: TableVersion,
    pub kind: CloneKind,
}

impl Catalog {
    /// The record of a later version of the clone stays, in whichever order the two arrive.
    pub async fn record_clone(&self, CloneRecord { clone, source, kind }: &CloneRecord) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO clones VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (clone) DO UPDATE \
             SET clone_id = $2, clone_version = $3, source = $4, source_id = $5, source_version = $6, kind = $7 \
             WHERE clones.clone_id <> $2 OR clones.clone_version <= $3",
        );
        let upsert =
            [clone, source].into_iter().fold(upsert, |upsert, TableVersion { root, id, version }| {
                upsert.bind(self.encode(root)).bind(id).bind(version.cast_signed())
            });
        self.change(upsert.bind(kind.name())).await.map(drop)
    }

    pub async fn clones(&self) -> Result<Vec<CloneRecord>> {
        let rows = self.database.read().await?.all(sqlx::query("SELECT * FROM clones")).await?;
        rows.iter().map(|row| self.clone_record(row)).collect()
    }

    pub async fn record_schema_clone(&self, clone: &SchemaName, source: &SchemaName) -> Result<()> {
        self.change(schema_clone_record(clone, source)).await.map(drop)
    }

    /// The schema that this one was last cloned from.
    pub async fn schema_source(&self, clone: &SchemaName) -> Result<Option<SchemaName>> {
        let select = sqlx::query("SELECT * FROM schema_clones WHERE catalog_name = $1 AND schema_name = $2");
        let row = self.database.read().await?.one(select.bind(&clone.catalog).bind(&clone.schema)).await?;
        row.map(|row| Ok(SchemaName::new(&row.text("source_catalog")?, &row.text("source_schema")?)))
            .transpose()
    }

    fn clone_record(&self, row: &Row) -> Result<CloneRecord> {
        let end = |name: &str| -> Result<TableVersion> {
            Ok(TableVersion {
                root: self.decode(row, name)?,
                id: row.text(&format!("{name}_id"))?,
                version: row.number(&format!("{name}_version"))?.cast_unsigned(),
            })
        };
        let name = row.text("kind")?;
        let kinds = [CloneKind::Deep, CloneKind::Shallow, CloneKind::Replica, CloneKind::Detached];
        let kind = kinds.into_iter().find(|kind| kind.name() == name).ok_or_else(|| damaged(&name))?;
        Ok(CloneRecord { clone: end("clone")?, source: end("source")?, kind })
    }
}

pub(super) fn schema_clone_record<'a>(clone: &'a SchemaName, source: &'a SchemaName) -> Query<'a> {
    let upsert = sqlx::query(
        "INSERT INTO schema_clones VALUES ($1, $2, $3, $4) ON CONFLICT (catalog_name, schema_name) \
         DO UPDATE SET source_catalog = $3, source_schema = $4",
    );
    upsert.bind(&clone.catalog).bind(&clone.schema).bind(&source.catalog).bind(&source.schema)
}
