//! The extractor.

use axum::extract::{FromRequest, Request};
use tensorwire::{DecodeOptions, Tensor};

use crate::upload::blocking;
use crate::{Error, Formats, Permit, Reply, Upload};

/// The tensors of a request, in the format of its `Content-Type`, within the [`Bounds`](crate::Bounds).
#[derive(Debug)]
#[non_exhaustive]
pub struct Tensors {
    /// They share the request's bytes where they can.
    pub tensors: Vec<Tensor<'static>>,
    /// The request's format, and the one that it accepts.
    pub formats: Formats,
    permit: Permit,
}

impl<S: Sync> FromRequest<S> for Tensors {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        let upload = Upload::from_request(request, state).await?;
        let formats = Formats::of(&upload.headers)?;
        let decode = move |mut upload: Upload| {
            Ok(Self {
                tensors: upload.load(upload.open(formats.request, DecodeOptions::new())?)?,
                formats,
                permit: upload.permit,
            })
        };
        upload.work(decode).await
    }
}

impl Tensors {
    /// Answers with these tensors, in the format that the client accepts.
    ///
    /// # Errors
    ///
    /// Those of [`Reply::of`].
    pub async fn reply(self, tensors: Vec<Tensor<'static>>) -> Result<Reply, Error> {
        self.answer(|_| Ok(tensors)).await
    }

    /// Answers with what `work` makes of the request's tensors, on a thread that may block.
    ///
    /// # Errors
    ///
    /// Its own, and those of [`Reply::of`].
    pub async fn answer(
        self,
        work: impl FnOnce(Vec<Tensor<'static>>) -> tensorwire::Result<Vec<Tensor<'static>>>
        + Send
        + 'static,
    ) -> Result<Reply, Error> {
        blocking(move || Reply::of(&work(self.tensors)?, self.formats.response, self.permit)).await
    }
}
