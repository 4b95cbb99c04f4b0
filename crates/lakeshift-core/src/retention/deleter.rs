//! A process that deletes files in one table, under a lease that others can see.

use super::holders;
use crate::catalog::{Lease, Pin, Readers};
use crate::clock::{HOUR, Millis};
use crate::error::{Result, bail};
use crate::storage::Location;
use crate::table::markers;
use crate::warehouse::Warehouse;
use crate::warehouse::lease::{self, DELETES_PER_RENEWAL, Owner};

/// A delete cannot be made conditional, so a silent deleter counts until one that it had sent is long overdue.
const LEASE: Millis = HOUR;

pub(crate) struct Deleter<'a> {
    warehouse: &'a Warehouse,
    root: &'a Location,
    owner: Owner,
    in_flight: bool,
}

impl<'a> Deleter<'a> {
    pub fn new(warehouse: &'a Warehouse, root: &'a Location) -> Self {
        Self { warehouse, root, owner: Owner::new(warehouse), in_flight: false }
    }

    /// Announces itself, and then reads what it has to spare: a later pin finds the deleter.
    pub async fn announce(&self) -> Result<Readers> {
        let (warehouse, root, lease) = (self.warehouse, self.root, &self.owner.lease(self.warehouse, LEASE));
        markers::require(warehouse, root, lease).await?;
        let now = warehouse.now();
        let Readers { holders, mut pins } = warehouse.catalog.start_deleting(root, lease, now).await?;
        for dead in
            markers::read::<Lease>(warehouse, root).await?.iter().filter(|other| other.expires_at <= now)
        {
            markers::remove(warehouse, root, dead).await?;
        }
        // Pins come before holds, since a clone drops its pin after it has taken its hold.
        for pin in markers::read::<Pin>(warehouse, root).await? {
            if pin.expires_at <= now {
                markers::remove(warehouse, root, &pin).await?;
            } else if pins.iter().all(|known| (&known.root, known.version) != (&pin.root, pin.version)) {
                pins.push(pin);
            }
        }
        Ok(Readers { holders: holders::with_marked(warehouse, root, holders).await?, pins })
    }

    /// Of two that have announced themselves, at least one sees the other.
    pub async fn check_is_alone(&self) -> Result<()> {
        let roots = std::slice::from_ref(self.root);
        if at_work(self.warehouse, roots, roots)
            .await?
            .iter()
            .any(|(_, lease)| lease.token != self.owner.token)
        {
            bail!(TableBusy, "Another statement is deleting files in {}. Run this one again.", self.root);
        }
        Ok(())
    }

    /// Refuses once others may have gone ahead.
    pub async fn renew(&self) -> Result<()> {
        let (warehouse, root) = (self.warehouse, self.root);
        // The marker comes first, so that the catalog's answer shows that it never ran out.
        let lease = self.owner.lease(warehouse, LEASE);
        markers::require(warehouse, root, &lease).await?;
        if !warehouse.catalog.keep_deleting(&lease, warehouse.now()).await? {
            bail!(
                TableBusy,
                "The clean-up of {root} stalled for so long that others went ahead. Run it again."
            );
        }
        Ok(())
    }

    pub async fn delete(&mut self, files: &[Location]) -> Result<()> {
        for batch in files.chunks(DELETES_PER_RENEWAL) {
            self.renew().await?;
            // An object store may still carry out a delete whose sender has died.
            self.in_flight = !self.root.is_local();
            if self.in_flight {
                self.owner.hide_death();
            }
            self.warehouse.storage.delete(batch.to_vec()).await?;
            self.in_flight = false;
        }
        Ok(())
    }

    pub async fn stop(self) {
        let Self { warehouse, root, owner, in_flight } = self;
        // A delete that timed out may yet take effect, so that lease has to run out.
        let stop = async || {
            warehouse.catalog.stop_deleting(&owner.token).await?;
            markers::remove(warehouse, root, &owner.lease(warehouse, 0)).await
        };
        if in_flight || stop().await.is_ok() {
            owner.retire();
        }
    }
}

/// The live deleters that the catalog knows in `folders`, and those that have left a marker in `tables`.
pub(super) async fn at_work(
    warehouse: &Warehouse,
    folders: &[Location],
    tables: &[Location],
) -> Result<Vec<(Location, Lease)>> {
    let mut deleters = warehouse.catalog.deleters(folders).await?;
    for root in tables {
        let marked = markers::read::<Lease>(warehouse, root).await?;
        deleters.extend(marked.into_iter().map(|lease| (root.clone(), lease)));
    }
    deleters.retain(|(_, lease)| lease::is_alive(warehouse, lease));
    Ok(deleters)
}
