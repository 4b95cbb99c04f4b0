//! How long what was left behind is kept. The windows are in the catalog, so that every process goes by the same.

use super::Catalog;
use super::database::damaged;
use crate::clock::{DAY, Millis};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// After a conversion: it can be rolled back, and the old external location keeps its files.
    Rollback,
    /// After a rollback: the managed location keeps its files.
    RolledBack,
    /// After a drop: the table can be brought back.
    Undrop,
}

impl Window {
    pub const EACH: [Self; 3] = [Self::Rollback, Self::RolledBack, Self::Undrop];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rollback => "rollback_window",
            Self::RolledBack => "rolled_back_retention",
            Self::Undrop => "undrop_window",
        }
    }

    fn default(self) -> Millis {
        if self == Self::Rollback { 14 * DAY } else { 7 * DAY }
    }
}

impl Catalog {
    pub async fn window(&self, window: Window) -> Result<Millis> {
        let select = "SELECT value FROM settings WHERE name = $1";
        match self.read().await?.one(select, &[&window.name()]).await? {
            Some(row) => row.text("value")?.parse().map_err(damaged),
            None => Ok(window.default()),
        }
    }

    pub async fn set_windows(&self, windows: &[(Window, Millis)]) -> Result<()> {
        let mut session = self.write().await?;
        for (window, span) in windows {
            let upsert = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
            session.execute(upsert, &[&window.name(), &span.to_string()]).await?;
        }
        session.commit().await
    }
}
