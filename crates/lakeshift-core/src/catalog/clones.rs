//! Which table and which schema was cloned from which. No clean-up uses this: what keeps files is a hold.

use std::collections::BTreeSet;

use super::among::Among;
use super::database::Row;
use super::session::{Session, Values};
use super::{Catalog, SchemaName, TableName, ViewEntry};
use crate::clock::Millis;
use crate::delta::Version;
use crate::error::{Result, bail};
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
    /// Unknown for a clone that 0.1.0 made.
    pub recorded_at: Option<Millis>,
}

/// The [fingerprints](ViewEntry::fingerprint) of a view in a cloned schema and of its source's, when it was last cloned
/// or promoted. A view has no history to show who has changed it since.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewClone {
    pub name: TableName,
    pub clone: String,
    pub source: String,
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

    /// The records of the clone with this Delta id. Its replicas have the same.
    pub(crate) async fn clones_by_id(&self, id: &str) -> Result<Vec<CloneRecord>> {
        self.read()
            .await?
            .select("SELECT * FROM clones WHERE clone_id = $1", &[&id], Self::clone_record)
            .await
    }

    pub(crate) async fn clone_at(&self, root: &Location) -> Result<Option<CloneRecord>> {
        let (select, at) = ("SELECT * FROM clones WHERE {clone}", Among::at(self, [root]));
        Ok(self.read().await?.select_among(select, &at, Self::clone_record).await?.pop())
    }

    pub(crate) async fn clones_from(&self, roots: &BTreeSet<Location>) -> Result<Vec<CloneRecord>> {
        let (select, at) = ("SELECT * FROM clones WHERE {source}", Among::at(self, roots));
        self.read().await?.select_among(select, &at, Self::clone_record).await
    }

    /// Takes the Delta ids of the clone and of its source.
    pub(crate) async fn is_clone_of(&self, [clone, source]: [&str; 2]) -> Result<bool> {
        let select = "SELECT clone FROM clones WHERE clone_id = $1 AND source_id = $2";
        Ok(!self.read().await?.all(select, &[&clone, &source]).await?.is_empty())
    }

    /// `views` has the clone's, and then the source's in the same order.
    pub(crate) async fn record_schema_clone(
        &self,
        clone: &SchemaName,
        source: &SchemaName,
        views: [&[ViewEntry]; 2],
    ) -> Result<()> {
        let mut session = self.write().await?;
        session.record_schema_clone(clone, source, views).await?;
        session.commit().await
    }

    pub async fn view_clones(&self, clone: &SchemaName) -> Result<Vec<ViewClone>> {
        let select = "SELECT * FROM view_clones WHERE catalog_name = $1 AND schema_name = $2";
        let read = |_: &Self, row: &Row| {
            Ok(ViewClone { name: row.table_name()?, clone: row.text("clone")?, source: row.text("source")? })
        };
        self.read().await?.select(select, &[clone], read).await
    }

    /// Stores `promoted`, provided that its name still has the view `old`.
    pub(crate) async fn promote_view(
        &self,
        clone: &ViewEntry,
        promoted: &ViewEntry,
        old: Option<&ViewEntry>,
    ) -> Result<()> {
        let mut session = self.write().await?;
        if session.view(&promoted.name).await?.as_ref() != old {
            bail!(PromoteConflict, "The view {} was changed while the statement ran.", promoted.name);
        }
        session.put_view(promoted).await?;
        session.record_view_clone(clone, promoted).await?;
        session.commit().await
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

impl Session<'_> {
    pub async fn record_schema_clone(
        &mut self,
        clone: &SchemaName,
        source: &SchemaName,
        [views, originals]: [&[ViewEntry]; 2],
    ) -> Result<()> {
        let upsert = "INSERT INTO schema_clones VALUES ($1, $2, $3, $4) \
            ON CONFLICT (catalog_name, schema_name) DO UPDATE SET source_catalog = $3, source_schema = $4";
        self.execute(upsert, &[clone, source]).await?;
        self.execute("DELETE FROM view_clones WHERE catalog_name = $1 AND schema_name = $2", &[clone])
            .await?;
        for (view, original) in views.iter().zip(originals) {
            self.record_view_clone(view, original).await?;
        }
        Ok(())
    }

    async fn record_view_clone(&mut self, clone: &ViewEntry, source: &ViewEntry) -> Result<()> {
        let upsert = "INSERT INTO view_clones VALUES ($1, $2, $3, $4, $5) \
            ON CONFLICT (catalog_name, schema_name, table_name) DO UPDATE SET clone = $4, source = $5";
        self.execute(upsert, &[&clone.name, &clone.fingerprint(), &source.fingerprint()]).await.map(drop)
    }
}
