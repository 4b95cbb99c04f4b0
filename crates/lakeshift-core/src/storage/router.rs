//! A bucket as one `ObjectStore`, for a library that knows a store by its bucket alone.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::{Location, Storage};

impl Storage {
    /// Serves each path in the bucket of `location` with the credential for that path. It checks no rights, since other
    /// sessions may come to share it: whoever gives it a path has to.
    pub fn router(&self, location: &Location) -> crate::error::Result<Arc<dyn ObjectStore>> {
        self.stores.get(location, self.routes().to(location), None)?;
        let storage = Self { lender: None, ..self.clone() };
        let router: Arc<dyn ObjectStore> =
            Arc::new(Router { storage, bucket: location.with_key(String::new()) });
        self.stores.note_lent_out(&router);
        Ok(router)
    }
}

#[derive(Clone, Debug)]
struct Router {
    storage: Storage,
    bucket: Location,
}

impl Router {
    fn store(&self, path: Option<&Path>) -> Result<Arc<dyn ObjectStore>> {
        let location = self.bucket.with_key(path.map(ToString::to_string).unwrap_or_default());
        let store = self.storage.stores.get(&location, self.storage.routes().to(&location), None);
        store
            .map(|store| store.objects)
            .map_err(|error| object_store::Error::Generic { store: "lakeshift", source: error.into() })
    }
}

impl fmt::Display for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bucket.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Router {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.store(Some(path))?.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store(Some(path))?.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.store(Some(path))?.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let store = this.store(Some(&path));
            async move { store?.delete(&path).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        futures::stream::iter([self.store(prefix).map(|store| store.list(prefix))]).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store(prefix)?.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store(Some(to))?.copy_opts(from, to, options).await
    }
}
