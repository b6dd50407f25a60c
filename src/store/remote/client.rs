//! What we need of an object store, and how a caller's own `ObjectStore` gives that.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    Error, ListResult, MultipartId, MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload,
    PutResult, Result,
};
use tokio::sync::watch;

use crate::store::locked;

pub(super) trait Client: MultipartStore + PaginatedListStore {
    fn objects(&self) -> &dyn ObjectStore;
}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Client for T {
    fn objects(&self) -> &dyn ObjectStore {
        self
    }
}

/// It goes with each request for a listing, as an extension.
#[derive(Clone, Copy)]
pub(super) struct Listing {
    /// More entries than this are of no use.
    pub most: usize,
}

/// A plain `ObjectStore` has no ids for its uploads, and no pages in its listings.
pub(super) struct OwnStore {
    store: Arc<dyn ObjectStore>,
    uploads: Mutex<HashMap<MultipartId, Arc<OwnUpload>>>,
    next_id: AtomicU64,
}

struct OwnUpload {
    writer: tokio::sync::Mutex<Box<dyn MultipartUpload>>,
    /// The writer numbers the parts as they come, so each waits for its turn.
    next_part: watch::Sender<usize>,
}

impl OwnStore {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, uploads: Mutex::default(), next_id: AtomicU64::new(0) }
    }

    fn upload(&self, id: &MultipartId) -> Result<Arc<OwnUpload>> {
        locked(&self.uploads).get(id).cloned().ok_or_else(|| failed("the upload has ended"))
    }
}

fn failed(why: &str) -> Error {
    Error::Generic { store: "own", source: why.into() }
}

impl Client for OwnStore {
    fn objects(&self) -> &dyn ObjectStore {
        &*self.store
    }
}

#[async_trait::async_trait]
impl MultipartStore for OwnStore {
    async fn create_multipart(&self, path: &Path) -> Result<MultipartId> {
        let writer = self.store.put_multipart(path).await?.into();
        let upload = OwnUpload { writer, next_part: watch::Sender::new(0) };
        let id = self.next_id.fetch_add(1, Ordering::Relaxed).to_string();
        locked(&self.uploads).insert(id.clone(), Arc::new(upload));
        Ok(id)
    }

    async fn put_part(
        &self,
        _: &Path,
        id: &MultipartId,
        index: usize,
        data: PutPayload,
    ) -> Result<PartId> {
        let upload = self.upload(id)?;
        let mut turns = upload.next_part.subscribe();
        if !turns.wait_for(|next| *next >= index).await.is_ok_and(|next| *next == index) {
            return Err(failed("a part can't be sent twice"));
        }
        let sending = upload.writer.lock().await.put_part(data);
        upload.next_part.send_replace(index + 1);
        sending.await.map(|()| PartId { content_id: String::new() })
    }

    async fn complete_multipart(
        &self,
        _: &Path,
        id: &MultipartId,
        _: Vec<PartId>,
    ) -> Result<PutResult> {
        let put = self.upload(id)?.writer.lock().await.complete().await?;
        locked(&self.uploads).remove(id);
        Ok(put)
    }

    async fn abort_multipart(&self, _: &Path, id: &MultipartId) -> Result<()> {
        let upload = self.upload(id)?;
        locked(&self.uploads).remove(id);
        let mut writer = upload.writer.lock().await;
        writer.abort().await
    }
}

#[async_trait::async_trait]
impl PaginatedListStore for OwnStore {
    /// There is only one page. Its token says that it is cut off, past all that is of use.
    async fn list_paginated(
        &self,
        prefix: Option<&str>,
        options: PaginatedListOptions,
    ) -> Result<PaginatedListResult> {
        let folder = prefix.map(Path::parse).transpose()?;
        if options.delimiter.is_some() {
            let result = self.store.list_with_delimiter(folder.as_ref()).await?;
            return Ok(PaginatedListResult { result, page_token: None });
        }
        let most = options.extensions.get::<Listing>().map_or(usize::MAX, |listing| listing.most);
        let listed = self.store.list(folder.as_ref()).take(most.saturating_add(2));
        let objects: Vec<_> = listed.try_collect().await?;
        // One of them may only mark the folder.
        let page_token = (objects.len() > most.saturating_add(1)).then(|| "cut off".into());
        let (common_prefixes, extensions) = Default::default();
        Ok(PaginatedListResult {
            result: ListResult { objects, common_prefixes, extensions },
            page_token,
        })
    }
}
