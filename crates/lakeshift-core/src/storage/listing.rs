//! The files below a folder. A folder's marker is no file, and neither is an object whose key is no path.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use object_store::list::PaginatedListOptions;

use super::connection::Sieve;
use super::stores::{ONELAKE, Store};
use super::{FileInfo, Location, Storage, blocking, failure, local};
use crate::error::{Error, Result, bail};

impl Storage {
    /// Every file below `folder` whose relative name sorts after `after`, in no order and not atomically.
    pub fn list(&self, folder: &Location, after: &str) -> BoxStream<'static, Result<FileInfo>> {
        self.list_through(Sieve::default(), folder, after)
    }

    /// The same, less the files that may be archived.
    pub(crate) fn list_readable(&self, folder: &Location) -> BoxStream<'static, Result<FileInfo>> {
        self.list_through(Sieve::without_archived(), folder, "")
    }

    /// For a folder where each object counts, since no log says which do.
    pub(crate) async fn list_every_object(&self, folder: &Location) -> Result<Vec<FileInfo>> {
        let sieve = Sieve::default();
        let files = self.list_through(sieve.clone(), folder, "").try_collect().await?;
        if let Some(key) = sieve.unreachable() {
            bail!(
                InvalidLocation,
                "{folder} holds the object {key:?}, which no path can name, so its rows would be left out. Give it a key \
                 without `//`, `.`, `..` and control characters, or move it away."
            );
        }
        Ok(files)
    }

    pub async fn has_files(&self, folder: &Location) -> Result<bool> {
        if let Some(path) = folder.local_path() {
            let found = blocking(move || local::has_files(&path)).await;
            return found.map_err(|error| failure("list", folder, error));
        }
        let counts = |file: &FileInfo| std::future::ready(!file.may_be_marker() && !file.is_temporary());
        Ok(self.list(folder, "").try_filter(counts).try_next().await?.is_some())
    }

    fn list_through(
        &self,
        sieve: Sieve,
        folder: &Location,
        after: &str,
    ) -> BoxStream<'static, Result<FileInfo>> {
        let (folder, after) = (folder.clone(), after.to_owned());
        let store = self.find(&folder);
        let listing = async move {
            if let Some(path) = folder.local_path() {
                let root = folder.clone();
                let files = blocking(move || local::list(&root, &path, &after)).await;
                let files = files.map_err(|error| failure("list", &folder, error))?;
                return Ok::<_, Error>(futures::stream::iter(files).map(Ok).boxed());
            }
            let files = objects(store?, sieve, &folder, &after)?.filter_map(move |meta| {
                let file =
                    meta.map(|meta| FileInfo::new(&folder, &meta)).map_err(|e| failure("list", &folder, e));
                // Some stores ignore the offset, and some list the empty object that stands for the folder itself.
                let wanted =
                    |file: &FileInfo| file.location.below(&folder).is_some_and(|name| name > after.as_str());
                std::future::ready(file.map(|file| Some(file).filter(wanted)).transpose())
            });
            Ok(files.boxed())
        };
        futures::stream::once(listing).try_flatten().boxed()
    }
}

fn objects(
    store: Store,
    sieve: Sieve,
    folder: &Location,
    after: &str,
) -> Result<BoxStream<'static, object_store::Result<ObjectMeta>>> {
    let uses_offset = !after.is_empty() && store.takes_offsets && !folder.origin().ends_with(ONELAKE);
    let (prefix, offset) =
        (folder.object_path()?, uses_offset.then(|| folder.child(after).object_path()).transpose()?);
    let Some(pages) = store.pages else {
        return Ok(match offset {
            Some(offset) => store.objects.list_with_offset(Some(&prefix), &offset),
            None => store.objects.list(Some(&prefix)),
        });
    };
    let prefix = (!folder.key().is_empty()).then(|| format!("{prefix}/"));
    let mut first =
        PaginatedListOptions { offset: offset.map(String::from), ..PaginatedListOptions::default() };
    first.extensions.insert(sieve);
    let next_page = move |options: Option<PaginatedListOptions>| {
        let (pages, prefix) = (pages.clone(), prefix.clone());
        async move {
            let Some(options) = options else { return Ok::<_, object_store::Error>(None) };
            let page = pages.list_paginated(prefix.as_deref(), options.clone()).await?;
            let token = page.page_token.filter(|token| !token.is_empty());
            let next =
                token.map(|token| PaginatedListOptions { page_token: Some(token), offset: None, ..options });
            Ok(Some((futures::stream::iter(page.result.objects).map(Ok), next)))
        }
    };
    Ok(futures::stream::try_unfold(Some(first), next_page).try_flatten().boxed())
}
