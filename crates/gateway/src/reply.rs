//! The response.

use std::io::{self, Write};
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use tensorwire::bridge::kserve::{HEADER_LENGTH, Message};
use tensorwire::bytes::Buf;
use tensorwire::{EncodeOptions, Format, Tensor, TensorWriter, Warning};

use crate::{Error, Permit};

const NOTICE: &str = "tensorwire-notice";
const MAX_NOTICE_CHARS: usize = 300;
/// How much is handed to the connection at a time, so that a slow reader is noticed.
const CHUNK_BYTES: usize = 1 << 20;

/// Encoded tensors. It keeps its request's [`Permit`] until it is sent, and gives up on a reader that
/// is too slow. Each warning is a `tensorwire-notice` header.
///
/// Making one is heavy work; see [`Upload::work`](crate::Upload::work).
#[derive(Debug)]
#[must_use]
pub struct Reply {
    headers: HeaderMap,
    chunks: Vec<Bytes>,
    permit: Permit,
}

impl Reply {
    /// These tensors in a format.
    ///
    /// # Errors
    ///
    /// Those of encoding, and of [`Permit::reserve`].
    pub fn of(tensors: &[Tensor<'_>], format: Format, permit: Permit) -> Result<Self, Error> {
        Self::written(format, EncodeOptions::new(), permit, |writer| {
            tensors.iter().try_for_each(|tensor| writer.write(tensor))
        })
    }

    /// What `write` gives to a writer of this format. The limits are those of the permit's bounds.
    ///
    /// # Errors
    ///
    /// Its own, and those of [`of`](Self::of).
    pub fn written(
        format: Format,
        options: EncodeOptions,
        mut permit: Permit,
        write: impl FnOnce(&mut TensorWriter<'_>) -> tensorwire::Result<()>,
    ) -> Result<Self, Error> {
        let options = options.limits(permit.bounds.limits());
        let mut body = Counted { chunks: Vec::new(), permit: &mut permit, refusal: None };
        let warnings = TensorWriter::new(&mut body, format, &options)
            .and_then(|mut writer| write(&mut writer).and_then(|()| writer.finish()));
        let Counted { chunks, refusal, .. } = body;
        let warnings = refusal.map_or(warnings.map_err(Error::from), Err)?;
        Ok(Self::new(format.media_type(), chunks, permit).with_warnings(&warnings))
    }

    /// A message of the Open Inference Protocol, whose binary parts are shared.
    ///
    /// # Errors
    ///
    /// As for [`of`](Self::of).
    pub fn of_message(message: &Message<'static>, mut permit: Permit) -> Result<Self, Error> {
        const TEXT_BYTES_A_CELL: usize = 12;
        let as_text = message
            .parts
            .iter()
            .filter(|part| !part.is_binary)
            .map(|part| part.tensor.len().saturating_mul(TEXT_BYTES_A_CELL));
        permit.reserve(as_text.fold(0, usize::saturating_add))?;
        let (frame, header_len) =
            message.encode(&EncodeOptions::new().limits(permit.bounds.limits()))?;
        let (warnings, mut body) = (frame.warnings().to_vec(), frame.into_buf()?);
        let chunks = std::iter::from_fn(|| {
            body.has_remaining().then(|| body.copy_to_bytes(body.chunk().len().min(CHUNK_BYTES)))
        })
        .collect();
        let mut reply = Self::new(
            header_len.map_or("application/json", |_| "application/octet-stream"),
            chunks,
            permit,
        );
        reply.headers.extend(
            header_len.map(|len| (axum::http::HeaderName::from_static(HEADER_LENGTH), len.into())),
        );
        Ok(reply.with_warnings(&warnings))
    }

    /// Adds a `tensorwire-notice` header.
    pub fn with_notice(mut self, notice: &str) -> Self {
        let escaped = |character: char| {
            if matches!(character, ' '..='~') {
                character.to_string()
            } else {
                character.escape_default().to_string()
            }
        };
        if let Ok(value) = HeaderValue::try_from(
            notice.chars().take(MAX_NOTICE_CHARS).map(escaped).collect::<String>(),
        ) {
            self.headers.append(NOTICE, value);
        }
        self
    }

    /// Its headers, its body and its permit, for sending it another way.
    pub fn into_parts(self) -> (HeaderMap, Vec<Bytes>, Permit) {
        (self.headers, self.chunks, self.permit)
    }

    fn with_warnings(self, warnings: &[Warning]) -> Self {
        warnings.iter().fold(self, |reply, warning| reply.with_notice(&warning.to_string()))
    }

    fn new(media_type: &'static str, chunks: Vec<Bytes>, permit: Permit) -> Self {
        let len = chunks.iter().map(Bytes::len).sum::<usize>();
        let headers =
            [(CONTENT_TYPE, HeaderValue::from_static(media_type)), (CONTENT_LENGTH, len.into())];
        Self { headers: headers.into_iter().collect(), chunks, permit }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let (Self { headers, chunks, permit }, start) = (self, Instant::now());
        let chunks = chunks.into_iter().map(move |chunk| {
            let permit = &permit;
            if start.elapsed() < permit.bounds.timeout {
                Ok(chunk)
            } else {
                Err(io::Error::from(io::ErrorKind::TimedOut))
            }
        });
        (headers, [(VARY, "accept")], Body::from_stream(futures_util::stream::iter(chunks)))
            .into_response()
    }
}

/// Takes room for each piece before it keeps it.
struct Counted<'p> {
    chunks: Vec<Bytes>,
    permit: &'p mut Permit,
    refusal: Option<Error>,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        if let Err(refusal) = self.permit.reserve(bytes.len()) {
            self.refusal = Some(refusal);
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.chunks.push(Bytes::copy_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
