//! Lets the files of a `COPY` appear only once it has written them all.
//!
//! When the query fails, DataFusion finishes each file with the rows so far. That would replace a good file with half of
//! one, which reads without an error.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::object_store::DefaultObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakeshift_core::storage::CONCURRENCY;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, UploadPart,
};

/// `plan` is that of a `COPY` to `target`.
pub(super) fn whole(plan: Arc<dyn ExecutionPlan>, target: &str) -> Result<Arc<dyn ExecutionPlan>> {
    let Some(copy) = plan.downcast_ref::<DataSinkExec>() else { return Ok(plan) };
    let sink = WholeCopy { copy: copy.clone(), target: ListingTableUrl::parse(target)? };
    Ok(Arc::new(DataSinkExec::new(copy.input().clone(), Arc::new(sink), copy.sort_order().clone())))
}

#[derive(Debug)]
struct WholeCopy {
    copy: DataSinkExec,
    target: ListingTableUrl,
}

impl DisplayAs for WholeCopy {
    fn fmt_as(&self, kind: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.copy.sink().fmt_as(kind, f)
    }
}

#[async_trait]
impl DataSink for WholeCopy {
    fn schema(&self) -> &SchemaRef {
        self.copy.sink().schema()
    }

    async fn write_all(&self, rows: SendableRecordBatchStream, context: &Arc<TaskContext>) -> Result<u64> {
        let (store, (held, mut written)) = (context.runtime_env().object_store(&self.target)?, unbounded());
        let runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env())
            .with_object_store_registry(Arc::new(DefaultObjectStoreRegistry::new()))
            .build_arc()?;
        runtime.register_object_store(self.target.as_ref(), Arc::new(Holding { store: store.clone(), held }));
        let holding = TaskContext::default()
            .with_session_config(context.session_config().clone())
            .with_runtime(runtime);
        let count = self.copy.sink().write_all(rows, &Arc::new(holding)).await;

        written.close();
        let (store, is_whole) = (&store, count.is_ok());
        let end = |(path, file): (Path, File)| async move {
            match file {
                File::Bytes(bytes, options) if is_whole => {
                    store.put_opts(&path, bytes, options).await.map(|_| Some(path))
                }
                File::Upload(mut upload) if is_whole => upload.complete().await.map(|_| Some(path)),
                File::Bytes(_, _) => Ok(None),
                File::Upload(mut upload) => upload.abort().await.map(|()| None),
            }
        };
        let (mut shown, mut outcome) = (Vec::new(), count);
        for ended in written.map(end).buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await {
            match ended {
                Ok(path) => shown.extend(path),
                Err(error) => outcome = outcome.and(Err(error.into())),
            }
        }
        if outcome.is_err() {
            // Several files have new names, so none of them has replaced another.
            stream::iter(shown).for_each(|path| async move { _ = store.delete(&path).await }).await;
        }
        outcome
    }
}

/// All that is left is its last request.
enum File {
    Bytes(PutPayload, PutOptions),
    Upload(Box<dyn MultipartUpload>),
}

/// A store that hands each new file over, in place of finishing it.
#[derive(Debug)]
struct Holding {
    store: Arc<dyn ObjectStore>,
    held: UnboundedSender<(Path, File)>,
}

const HELD: PutResult = PutResult { e_tag: None, version: None };

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Holding {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        _ = self.held.unbounded_send((path.clone(), File::Bytes(bytes, options)));
        Ok(HELD)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        let upload = self.store.put_multipart_opts(path, options).await?;
        Ok(Box::new(HeldUpload { upload: Some(upload), path: path.clone(), held: self.held.clone() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.store.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        self.store.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct HeldUpload {
    upload: Option<Box<dyn MultipartUpload>>,
    path: Path,
    held: UnboundedSender<(Path, File)>,
}

#[async_trait]
impl MultipartUpload for HeldUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        match &mut self.upload {
            Some(upload) => upload.put_part(part),
            None => Box::pin(async {
                Err(object_store::Error::NotSupported { source: "The upload has ended.".into() })
            }),
        }
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        if let Some(upload) = self.upload.take() {
            _ = self.held.unbounded_send((self.path.clone(), File::Upload(upload)));
        }
        Ok(HELD)
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        match self.upload.take() {
            Some(mut upload) => upload.abort().await,
            None => Ok(()),
        }
    }
}
