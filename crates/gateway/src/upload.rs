//! A request's body, within the bounds.

use std::sync::LazyLock;

use axum::body::{BodyDataStream, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use tensorwire::bridge::kserve::Message;
use tensorwire::{DecodeOptions, Format, LazyTensor, OpenOptions, Tensor};

use crate::{Bounds, Error, Permit, drained, inference, inflate};

/// The bounds of a router that has none of its own.
static DEFAULT_BOUNDS: LazyLock<Bounds> = LazyLock::new(Bounds::new);

/// A whole body that has arrived in time and within the [`Bounds`], for a handler that decodes it
/// itself. Its methods do heavy work, so call them through [`Upload::work`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Upload {
    /// The request's headers.
    pub headers: HeaderMap,
    /// The body, inflated if it came as gzip or deflate.
    pub body: Bytes,
    /// Keep it until the answer is sent.
    pub permit: Permit,
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        let bounds = request.extensions().get::<Bounds>().unwrap_or(&DEFAULT_BOUNDS).clone();
        let (parts, body) = drained(request, bounds.timeout).into_parts();
        let stated = body.size_hint().exact().map(|len| usize::try_from(len).unwrap_or(usize::MAX));
        let mut permit = bounds.room(stated.unwrap_or(0)).await?;
        let body = bounds.in_time(receive(body.into_data_stream(), stated, &mut permit)).await?;
        permit.take_turn().await?;
        let upload = Self { headers: parts.headers, body, permit };
        if upload.headers.contains_key(CONTENT_ENCODING) {
            upload.work(Self::inflated).await
        } else {
            Ok(upload)
        }
    }
}

async fn receive(
    mut chunks: BodyDataStream,
    stated: Option<usize>,
    permit: &mut Permit,
) -> Result<Bytes, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|_| Error::new(StatusCode::BAD_REQUEST, "the request was cut short"))?;
        if stated == Some(chunk.len()) {
            return Ok(chunk);
        } else if body.len() + chunk.len() > permit.bounds.request_bytes {
            return Err(permit.bounds.too_large());
        }
        permit.reserve(if stated.is_none() { chunk.len() } else { 0 })?;
        body.try_reserve(stated.unwrap_or(0).saturating_sub(body.len()).max(chunk.len()))
            .map_err(|_| permit.bounds.too_large())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// Runs heavy work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::new(StatusCode::INTERNAL_SERVER_ERROR, "the server has failed"))?
}

impl Upload {
    /// A body that came another way.
    pub fn new(headers: HeaderMap, body: Bytes, permit: Permit) -> Self {
        Self { headers, body, permit }
    }

    /// Runs `work` on a thread that may block.
    ///
    /// # Errors
    ///
    /// Its own, or 500 if it panics.
    pub async fn work<T: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        blocking(move || work(self)).await
    }

    /// The selected tensors, or all, with no elements read yet. No file is ever opened for them, and the
    /// limits are those of the bounds.
    ///
    /// # Errors
    ///
    /// Those of decoding.
    pub fn open(
        &self,
        format: Format,
        options: DecodeOptions,
    ) -> Result<tensorwire::TensorFile<'static>, Error> {
        Ok(OpenOptions::new()
            .format(format)
            .decode(options.limits(self.permit.bounds.limits()))
            .open_bytes(self.body.clone())?)
    }

    /// Reads tensors, once there is room for them.
    ///
    /// # Errors
    ///
    /// Those of decoding, and of [`Permit::reserve`].
    pub fn load(
        &mut self,
        tensors: impl IntoIterator<Item = tensorwire::Result<LazyTensor<'static>>>,
    ) -> Result<Vec<Tensor<'static>>, Error> {
        let load = |tensor: tensorwire::Result<LazyTensor<'static>>| {
            let tensor = tensor?;
            // The bytes of strings are known only once they are read, so until then each counts as an offset.
            let width = tensor.dtype().width().unwrap_or(size_of::<u64>());
            let bytes = tensor.len().saturating_mul(width);
            self.permit.reserve(bytes.saturating_add(size_of::<LazyTensor<'_>>()))?;
            let tensor = tensor.load()?;
            self.permit.reserve(tensor.dtype().width().map_or(tensor.byte_len(), |_| 0))?;
            Ok(tensor)
        };
        tensors.into_iter().map(load).collect()
    }

    /// The body as a message of the Open Inference Protocol.
    ///
    /// # Errors
    ///
    /// Those of decoding, and of [`Permit::reserve`].
    pub fn message(&mut self) -> Result<Message<'static>, Error> {
        inference::decode(&self.headers, &self.body, None, &mut self.permit)
    }

    fn inflated(mut self) -> Result<Self, Error> {
        if let Some(coding) = self.headers.remove(CONTENT_ENCODING) {
            self.body = inflate(&self.body, &coding, usize::MAX, &mut self.permit)?;
        }
        Ok(self)
    }
}
