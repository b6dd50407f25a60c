//! Compressed bodies.

use std::io::Read;

use axum::body::Bytes;
use axum::http::{HeaderValue, StatusCode};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use crate::{Error, Permit};

/// How much is inflated before it is counted.
const STEP_BYTES: u64 = 1 << 20;

/// Undoes a `Content-Encoding` or a `grpc-encoding`, to at most `max_bytes` and the bounds'. This is
/// heavy work.
///
/// # Errors
///
/// 400 if it is damaged, 413 if it is too large, 415 for an unknown coding, and those of
/// [`Permit::reserve`].
pub fn inflate(
    body: &Bytes,
    coding: &HeaderValue,
    max_bytes: usize,
    permit: &mut Permit,
) -> Result<Bytes, Error> {
    let mut decoder: Box<dyn Read> = match &coding.as_bytes().to_ascii_lowercase()[..] {
        b"identity" => return Ok(body.clone()),
        b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(&body[..])),
        b"deflate" => Box::new(ZlibDecoder::new(&body[..])),
        _ => {
            let message = "the compression must be gzip or deflate";
            return Err(Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
    };
    let damaged = |cause| {
        Error::new(StatusCode::BAD_REQUEST, format!("the compressed body is damaged: {cause}"))
    };
    let max_bytes = max_bytes.min(permit.bounds.request_bytes);
    let mut plain = Vec::new();
    loop {
        let added = decoder.by_ref().take(STEP_BYTES).read_to_end(&mut plain).map_err(damaged)?;
        if added == 0 {
            return Ok(plain.into());
        }
        if plain.len() > max_bytes {
            let message = format!("the body inflates to more than {max_bytes} bytes");
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        permit.reserve(added)?;
    }
}
