//! Which table and which schema was cloned from which. No clean-up uses this: what keeps files is a hold.

use super::database::Row;
use super::session::Values;
use super::{Catalog, SchemaName};
use crate::clock::Millis;
use crate::delta::Version;
use crate::error::Result;
use crate::storage::Location;

/// Takes the clone's name, and then the source's.
pub(super) const RECORD_SCHEMA_CLONE: &str = "INSERT INTO schema_clones VALUES ($1, $2, $3, $4) \
    ON CONFLICT (catalog_name, schema_name) DO UPDATE SET source_catalog = $3, source_schema = $4";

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
    /// Unknown for a clone that 0.1.0 made.
    pub recorded_at: Option<Millis>,
}

impl Catalog {
    /// The record of a later version of the clone stays, in whichever order the two arrive. A replica may go back.
    pub async fn record_clone(
        &self,
        CloneRecord { clone, source, kind, recorded_at }: &CloneRecord,
    ) -> Result<()> {
        let upsert = "INSERT INTO clones VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (clone) DO UPDATE \
             SET clone_id = $2, clone_version = $3, source = $4, source_id = $5, source_version = $6, kind = $7, \
             recorded_at = $8 WHERE clones.clone_id <> $2 OR clones.clone_version <= $3 OR $7 = 'REPLICA'";
        let values: Values = &[
            &clone.root,
            &clone.id,
            &clone.version,
            &source.root,
            &source.id,
            &source.version,
            &kind.name(),
            recorded_at,
        ];
        let mut session = self.write().await?;
        session.execute(upsert, values).await?;
        if *kind == CloneKind::Replica {
            // The two have swapped roles.
            let delete = "DELETE FROM clones WHERE clone = $1 AND source = $2 AND kind = 'REPLICA'";
            session.execute(delete, &[&source.root, &clone.root]).await?;
        }
        session.commit().await
    }

    pub async fn clones(&self) -> Result<Vec<CloneRecord>> {
        self.read().await?.select("SELECT * FROM clones", &[], Self::clone_record).await
    }

    pub(crate) async fn record_schema_clone(&self, clone: &SchemaName, source: &SchemaName) -> Result<()> {
        self.change(RECORD_SCHEMA_CLONE, &[clone, source]).await.map(drop)
    }

    /// The schema that this one was last cloned from.
    pub async fn schema_source(&self, clone: &SchemaName) -> Result<Option<SchemaName>> {
        let select = "SELECT * FROM schema_clones WHERE catalog_name = $1 AND schema_name = $2";
        let row = self.read().await?.one(select, &[clone]).await?;
        row.map(|row| Ok(SchemaName::new(&row.text("source_catalog")?, &row.text("source_schema")?)))
            .transpose()
    }

    fn clone_record(&self, row: &Row) -> Result<CloneRecord> {
        let end = |name: &str| -> Result<TableVersion> {
            Ok(TableVersion {
                root: self.decode(row, name)?,
                id: row.text(&format!("{name}_id"))?,
                version: row.unsigned(&format!("{name}_version"))?,
            })
        };
        let kinds = [CloneKind::Deep, CloneKind::Shallow, CloneKind::Replica, CloneKind::Detached];
        let kind = row.choice("kind", &kinds, CloneKind::name)?;
        Ok(CloneRecord {
            clone: end("clone")?,
            source: end("source")?,
            kind,
            recorded_at: row.optional_number("recorded_at")?,
        })
    }
}
