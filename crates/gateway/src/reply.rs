//! The response.

use std::io::{self, Write};
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use tensorwire::bridge::kserve::Message;
use tensorwire::{EncodeOptions, Format, Tensor, TensorWriter, Warning};

use crate::negotiate::{heaviest, weighted};
use crate::{Error, Permit, inference};

const NOTICE: &str = "tensorwire-notice";
const MAX_NOTICE_CHARS: usize = 300;
/// How much is handed to the connection at a time, so that a slow reader is noticed.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;

/// Encoded tensors. It keeps the room of its request's [`Permit`] until it is sent, and gives up on a reader that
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
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(format.media_type()))]);
        Ok(Self { headers, chunks, permit }.with_warnings(&warnings))
    }

    /// A message of the Open Inference Protocol, whose binary parts are shared.
    ///
    /// # Errors
    ///
    /// As for [`of`](Self::of).
    pub fn of_message(message: &Message<'static>, mut permit: Permit) -> Result<Self, Error> {
        let (chunks, headers, warnings) = inference::encode(message, &mut permit)?;
        Ok(Self { headers, chunks, permit }.with_warnings(&warnings))
    }

    /// Compresses it with gzip or deflate, if the `Accept-Encoding` among a request's headers asks for that.
    ///
    /// # Errors
    ///
    /// Those of [`Permit::reserve`].
    pub fn compressed(mut self, request: &HeaderMap) -> Result<Self, Error> {
        let asked = weighted(request, ACCEPT_ENCODING).into_iter();
        let known = |name| ["gzip", "deflate", "identity"].into_iter().find(|known| *known == name);
        let coding = heaviest(asked.filter_map(|(name, weight)| Some((known(name)?, weight))));
        let Some(coding) = coding.filter(|coding| *coding != "identity") else { return Ok(self) };
        let mut body = Counted { chunks: Vec::new(), permit: &mut self.permit, refusal: None };
        let mut plain = self.chunks.into_iter();
        let written = if coding == "gzip" {
            let mut encoder = GzEncoder::new(&mut body, Compression::fast());
            plain
                .try_for_each(|chunk| encoder.write_all(&chunk))
                .and_then(|()| encoder.try_finish())
        } else {
            let mut encoder = ZlibEncoder::new(&mut body, Compression::fast());
            plain
                .try_for_each(|chunk| encoder.write_all(&chunk))
                .and_then(|()| encoder.try_finish())
        };
        let Counted { chunks, refusal, .. } = body;
        refusal.map_or(written.map_err(|error| tensorwire::Error::from(error).into()), Err)?;
        self.headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding));
        Ok(Self { chunks, ..self })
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

    fn with_warnings(self, warnings: &[Warning]) -> Self {
        warnings.iter().fold(self, |reply, warning| reply.with_notice(&warning.to_string()))
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let (Self { mut headers, chunks, permit }, start) = (self, Instant::now());
        headers.insert(CONTENT_LENGTH, chunks.iter().map(Bytes::len).sum::<usize>().into());
        let timeout = permit.bounds.timeout;
        let in_time = move |chunk| {
            if start.elapsed() < timeout {
                Ok(chunk)
            } else {
                Err(io::Error::from(io::ErrorKind::TimedOut))
            }
        };
        let chunks = futures_util::stream::iter(permit.until_sent(chunks).into_iter().map(in_time));
        (headers, [(VARY, "accept, accept-encoding")], Body::from_stream(chunks)).into_response()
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
