//! `RELEASE CLONE`: ends the hold of a clone that is dropped, gone or out of reach.

use crate::catalog::Holder;
use crate::error::{Result, bail};
use crate::retention::holders;
use crate::storage::Location;
use crate::table::{Holds, TableRef};
use crate::warehouse::Warehouse;

impl Warehouse {
    /// `source` is a location that the table has or has had. Returns where the clone is.
    pub async fn release_clone(&self, source: &Location, clone: &TableRef, force: bool) -> Result<Location> {
        let roots = Vec::from_iter(self.catalog.occupancy(source).await?.roots);
        let is_meant = |holder: &Holder| match clone {
            TableRef::Name(name) => holder.entry.as_ref().is_some_and(|entry| entry.name == *name),
            TableRef::Path(root) => holder.root.real() == *root,
        };
        let mut found: Vec<Holder> = Vec::new();
        for root in &roots {
            for holder in holders::of(self, root).await?.into_iter().filter(is_meant) {
                if !roots.contains(&holder.root) && found.iter().all(|known| known.root != holder.root) {
                    found.push(holder);
                }
            }
        }
        let holder = match &found[..] {
            [holder] => holder,
            [] => {
                bail!(InvalidArgument, "{clone} holds no files of this table. SHOW CLONES lists the clones.")
            }
            _ => bail!(
                InvalidArgument,
                "Several clones have had the name {clone}. Give the location from SHOW CLONES."
            ),
        };
        match (&holder.entry, holder.dropped_at) {
            // It could lose files, so it must not come back under its name.
            (Some(entry), Some(at)) if self.catalog.abandon_dropped(entry, at).await? => {}
            (Some(_), _) => bail!(
                InvalidArgument,
                "{clone} is a table of this catalog, and would lose its files. DROP it or DETACH it first."
            ),
            (None, _) if !force && holders::newest(self, holder).await.is_ok() => bail!(
                InvalidArgument,
                "{clone} can be read, and may be in use. To let the next VACUUM delete files that it reads, add FORCE."
            ),
            (None, _) => {}
        }
        Holds::release(self, &holder.root, Some(&roots)).await.map(|()| holder.root.clone())
    }
}
