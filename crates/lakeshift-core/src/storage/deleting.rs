//! Deletes files, and the folders that they leave empty.

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt};
use object_store::{Attribute, GetOptions, ObjectStoreExt};

use super::{CONCURRENCY, Location, Storage, blocking, failure, local};
use crate::error::Result;

impl Storage {
    /// Deletes files of one store. One that is already gone is no error.
    pub async fn delete(&self, files: Vec<Location>) -> Result<()> {
        self.delete_files(files, None).await
    }

    /// Like [`Self::delete`], and also removes `root` and its folders as they become empty.
    /// Nobody may be writing there.
    pub(crate) async fn delete_and_prune(&self, files: Vec<Location>, root: &Location) -> Result<()> {
        self.delete_files(files.clone(), root.local_path()).await?;
        self.remove_emptied_folders(&files, &root.parent()).await;
        Ok(())
    }

    /// Deletes a folder that is ours alone.
    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        self.check_writable(folder)?;
        if let Some(path) = folder.local_path() {
            let remove = move || local::if_exists(std::fs::remove_dir_all(&path));
            let removed = blocking(move || local::despite_rivals(remove)).await;
            return removed.map(drop).map_err(|error| failure("delete", folder, error));
        }
        self.delete(self.list(folder, "").map_ok(|file| file.location).try_collect().await?).await?;
        self.prune(folder).await
    }

    /// Removes the empty folders below `root`, and then `root` if that leaves it empty.
    pub async fn prune(&self, root: &Location) -> Result<()> {
        self.check_writable(root)?;
        if root.is_azure() {
            self.prune_azure(root).await;
        }
        let Some(path) = root.local_path() else { return Ok(()) };
        blocking(move || local::prune(&path)).await.map_err(|error| failure("delete", root, error))
    }

    async fn delete_files(&self, files: Vec<Location>, prune_below: Option<PathBuf>) -> Result<()> {
        files.iter().try_for_each(|file| self.check_writable(file))?;
        let Some(first) = files.first().cloned() else { return Ok(()) };
        if first.is_local() {
            let deletes = blocking(move || {
                Ok(files.iter().try_for_each(|file| {
                    let deleted =
                        file.local_path().map_or(Ok(()), |path| local::delete(&path, prune_below.as_deref()));
                    deleted.map_err(|error| failure("delete", file, error))
                }))
            });
            return deletes.await.map_err(|error| failure("delete", &first, error))?;
        }
        let paths = files.iter().map(Location::object_path).collect::<Result<Vec<_>>>()?;
        let mut results = self.store(&first)?.delete_stream(futures::stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            if let Some(error) = result.err().filter(|e| !matches!(e, object_store::Error::NotFound { .. })) {
                return Err(failure("delete files beside", &first, error));
            }
        }
        Ok(())
    }

    /// On ADLS Gen2 a folder is real, and outlives its files. This removes those below `root` that deleting `files` has
    /// emptied. It is safe beside writers, since a write makes its folders again. They are only litter, so it may fail.
    pub(crate) async fn remove_emptied_folders(&self, files: &[Location], root: &Location) {
        if !root.is_azure() {
            return;
        }
        let above =
            files.iter().flat_map(|file| file.ancestors().take_while(|folder| folder.below(root).is_some()));
        let folders =
            Vec::from_iter(BTreeSet::from_iter(above.map(|folder| (folder.ancestors().count(), folder))));
        for level in folders.chunk_by(|a, b| a.0 == b.0).rev() {
            let removals = (0..level.len()).map(|index| self.remove_if_empty(&level[index].1));
            futures::stream::iter(Vec::from_iter(removals)).buffer_unordered(CONCURRENCY).count().await;
        }
    }

    async fn prune_azure(&self, folder: &Location) -> Option<()> {
        let inside =
            self.store(folder).ok()?.list_with_delimiter(Some(&folder.object_path().ok()?)).await.ok()?;
        for inner in inside.common_prefixes {
            Box::pin(self.prune_azure(&folder.with_key(inner.into()))).await;
        }
        self.remove_if_empty(folder).await
    }

    /// Without a hierarchical namespace, a file may have a folder's name.
    async fn remove_if_empty(&self, folder: &Location) -> Option<()> {
        let (store, path) = (self.store(folder).ok()?, folder.object_path().ok()?);
        let found = store.get_opts(&path, GetOptions { head: true, ..GetOptions::default() }).await.ok()?;
        let says = found.attributes.get(&Attribute::Metadata("hdi_isfolder".into()))?;
        let is_folder = says.eq_ignore_ascii_case("true") && found.meta.size == 0;
        if is_folder && self.list(folder, "").try_next().await.ok()?.is_none() {
            store.delete(&path).await.ok()?;
        }
        Some(())
    }
}
