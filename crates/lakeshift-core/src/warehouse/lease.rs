//! Tells a live owner of a lease from a dead one.
//!
//! An owner locks a file named after its token. The system drops the lock when the process dies, however it dies,
//! so on the same machine death is certain at once. From another machine, only expiry shows it.

use std::fs::File;
use std::path::PathBuf;

use super::Warehouse;
use crate::catalog::Lease;
use crate::clock::Millis;

/// A delete cannot be made conditional, so whoever deletes under a lease renews it this often.
pub const DELETES_PER_RENEWAL: usize = 1000;

pub struct Owner {
    pub token: String,
    path: PathBuf,
    _lock: Option<File>,
}

fn lock_path(warehouse: &Warehouse, token: &str) -> PathBuf {
    warehouse.lease_folder.join(format!("lakeshift-{}.lease", token.replace(['/', '\\'], "_")))
}

impl Owner {
    pub fn new(warehouse: &Warehouse) -> Self {
        let token = uuid::Uuid::new_v4().to_string();
        let path = lock_path(warehouse, &token);
        let lock = std::fs::create_dir_all(&warehouse.lease_folder).and_then(|()| File::create_new(&path));
        let lock = lock.ok().filter(|file| file.try_lock().is_ok());
        // Without a lock there must be no file, or it would read as a certain death.
        if lock.is_none() {
            _ = std::fs::remove_file(&path);
        }
        Self { token, path, _lock: lock }
    }

    pub fn lease(&self, warehouse: &Warehouse, duration: Millis) -> Lease {
        Lease { token: self.token.clone(), expires_at: warehouse.now() + duration }
    }

    /// From now on its lease ends only by release or expiry, even if it dies.
    pub fn hide_death(&self) {
        _ = std::fs::remove_file(&self.path);
    }

    /// For an owner whose token the catalog no longer holds. Any other leaves its file as proof of its death.
    pub fn retire(self) {
        _ = std::fs::remove_file(&self.path);
    }
}

pub fn is_alive(warehouse: &Warehouse, lease: &Lease) -> bool {
    let dead =
        File::open(lock_path(warehouse, &lease.token)).is_ok_and(|file| file.try_lock_shared().is_ok());
    lease.expires_at > warehouse.now() && !dead
}

/// Removes the file of a dead owner whose lease has been taken over.
pub fn bury(warehouse: &Warehouse, lease: &Lease) {
    _ = std::fs::remove_file(lock_path(warehouse, &lease.token));
}
