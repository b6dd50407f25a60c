//! Messages of the Open Inference Protocol as HTTP bodies, within a request's [`Permit`].

use axum::body::Bytes;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use tensorwire::bridge::kserve::{HEADER_LENGTH, Message};
use tensorwire::bytes::Buf;
use tensorwire::{DecodeOptions, EncodeOptions, Frame, Warning};

use crate::reply::CHUNK_BYTES;
use crate::{Error, Permit};

/// The length of the JSON at the start of a body, if a header states it.
///
/// # Errors
///
/// 400 if that is no number.
pub fn header_len(headers: &HeaderMap) -> Result<Option<usize>, Error> {
    let wrong = || Error::new(StatusCode::BAD_REQUEST, format!("{HEADER_LENGTH} is no length"));
    let parsed = |value: &HeaderValue| value.to_str().ok()?.trim().parse().ok();
    headers.get(HEADER_LENGTH).map(|value| parsed(value).ok_or_else(wrong)).transpose()
}

/// Decodes a body, which answers `request` if there is one. Its binary parts are shared.
///
/// # Errors
///
/// Those of decoding, and of [`Permit::reserve`].
pub fn decode(
    headers: &HeaderMap,
    body: &Bytes,
    request: Option<&Message<'_>>,
    permit: &mut Permit,
) -> Result<Message<'static>, Error> {
    let header_len = header_len(headers)?;
    // A number of two characters can take eight bytes.
    let parsed_bytes = header_len.unwrap_or(body.len()).min(body.len()).saturating_mul(4);
    permit.reserve(parsed_bytes.min(permit.bounds.request_bytes))?;
    let options = DecodeOptions::new().limits(permit.bounds.limits());
    Ok(match request {
        Some(request) => request.decode_response(body.clone(), header_len, &options)?,
        None => Message::decode(body.clone(), header_len, &options)?,
    })
}

/// Gives a body, its headers, and what it has left out. Its binary parts are shared.
///
/// # Errors
///
/// Those of encoding, and of [`Permit::reserve`].
pub fn encode(
    message: &Message<'static>,
    permit: &mut Permit,
) -> Result<(Vec<Bytes>, HeaderMap, Vec<Warning>), Error> {
    const TEXT_BYTES_AN_ELEMENT: usize = 12;
    let as_text = message.parts.iter().filter(|part| !part.is_binary).map(|part| part.tensor.len());
    permit.reserve(as_text.fold(0, usize::saturating_add).saturating_mul(TEXT_BYTES_AN_ELEMENT))?;
    let (frame, header_len) =
        message.encode(&EncodeOptions::new().limits(permit.bounds.limits()))?;
    let media_type = header_len.map_or("application/json", |_| "application/octet-stream");
    let mut headers = HeaderMap::from_iter([
        (CONTENT_TYPE, HeaderValue::from_static(media_type)),
        (CONTENT_LENGTH, frame.len().into()),
    ]);
    if let Some(len) = header_len {
        headers.insert(HEADER_LENGTH, len.into());
    }
    let warnings = frame.warnings().to_vec();
    Ok((chunks(frame)?, headers, warnings))
}

/// A frame in pieces for a connection, which share its bytes.
///
/// # Errors
///
/// Those of [`Frame::into_buf`].
pub fn chunks(frame: Frame<'static>) -> Result<Vec<Bytes>, Error> {
    let mut body = frame.into_buf()?;
    let next =
        || body.has_remaining().then(|| body.copy_to_bytes(body.chunk().len().min(CHUNK_BYTES)));
    Ok(std::iter::from_fn(next).collect())
}
