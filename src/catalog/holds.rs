//! Holds: which tables read files outside their own roots.

use super::Catalog;
use super::database::Session;
use crate::error::Result;
use crate::storage::Location;

impl Catalog {
    pub async fn hold(&self, holder: &Location, folders: &[Location]) -> Result<()> {
        let mut session = self.database.write().await?;
        for folder in folders {
            let insert = sqlx::query("INSERT INTO holds VALUES ($1, $2) ON CONFLICT DO NOTHING");
            session.execute(insert.bind(self.encode(holder)).bind(self.encode(folder))).await?;
        }
        session.commit().await
    }

    pub(super) async fn transfer_holds(
        &self,
        session: &mut Session<'_>,
        from: &Location,
        to: &Location,
    ) -> Result<()> {
        let copy = sqlx::query(
            "INSERT INTO holds SELECT $1, folder FROM holds WHERE holder = $2 ON CONFLICT DO NOTHING",
        );
        session.execute(copy.bind(self.encode(to)).bind(self.encode(from))).await?;
        session
            .execute(sqlx::query("DELETE FROM holds WHERE holder = $1").bind(self.encode(from)))
            .await
            .map(drop)
    }
}
