//! `CREATE TABLE … LIKE`: a clone without the files.

use super::cloned_definition;
use crate::delta::{Access, Rows};
use crate::error::Result;
use crate::table::Table;
use crate::warehouse::Warehouse;
use crate::warehouse::site::{Site, Target};

impl Warehouse {
    /// The target's mode never replaces.
    pub(crate) async fn create_like(
        &self,
        target: &Target,
        source: &Table,
        properties: &[(String, String)],
    ) -> Result<()> {
        let lake = &*self.lake;
        let create = async {
            source.check(Access::Commit)?;
            let mut commit = lake.new_commit("CREATE TABLE");
            let definition = cloned_definition(&source.snapshot, properties, Rows::None, lake)?;
            commit.parameter("partitionBy", serde_json::json!(definition.metadata.partition_columns));
            commit.parameter("properties", serde_json::json!(definition.properties()));
            commit.adopt_clustering(&source.snapshot, None);
            commit.definition = Some(definition);
            // A table that an interrupted run had committed has got its name by now.
            if let Site::New(site) =
                target.site(lake, &format!("like {}", source.snapshot.definition.metadata.id)).await?
            {
                site.commit(lake, &mut commit).await?;
                site.publish(lake).await?;
            }
            Ok(Some(()))
        };
        target.tolerate(create.await).map(drop)
    }
}
