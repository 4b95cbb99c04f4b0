//! `CREATE TABLE … LIKE`: a clone without the files.

use super::cloned_definition;
use crate::delta::{Access, OldFiles};
use crate::error::Result;
use crate::operations::clustering;
use crate::operations::target::{Destination, Target};
use crate::table::Table;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// The target's mode never replaces.
    pub async fn create_like(
        &self,
        target: &Target,
        source: &Table,
        properties: &[(String, String)],
    ) -> Result<()> {
        let create = async {
            source.check(Access::Commit)?;
            let mut commit = self.new_commit("CREATE TABLE");
            let definition = cloned_definition(&source.snapshot, properties, OldFiles::None, self)?;
            commit.parameter("partitionBy", serde_json::json!(definition.metadata.partition_columns));
            commit.parameter("properties", serde_json::json!(definition.properties()));
            // Column mapping that starts with this table gives the clustering columns new physical names.
            match clustering::domain(&definition, &clustering::clustering_columns(&source.snapshot)?)? {
                Some(domain) => commit.domains.push(domain),
                None => commit.adopt_clustering(&source.snapshot, None),
            }
            commit.definition = Some(definition);
            let key = format!("like {}", source.snapshot.definition.metadata.id);
            // A table that an interrupted run had committed has got its name by now.
            if let Some(Destination::New(new)) = target.reserve(self, &key).await? {
                new.commit(self, &mut commit).await?;
                new.publish(self).await?;
            }
            Ok(Some(()))
        };
        target.tolerate(create.await).map(drop)
    }
}
