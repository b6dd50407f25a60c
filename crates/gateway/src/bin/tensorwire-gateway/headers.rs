//! Which headers pass between a client and the backend.

use axum::http::HeaderMap;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use tensorwire::bridge::kserve::HEADER_LENGTH;

/// The metadata in which a Flight client gives a query.
pub const QUERY: &str = "tensorwire-query";

/// These are about one connection, or about a body that the gateway encodes anew.
const OWN: &[&str] = &[
    "connection",
    "date",
    "digest",
    "etag",
    "expect",
    "host",
    "keep-alive",
    "range",
    "repr-digest",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "vary",
    HEADER_LENGTH,
    QUERY,
];
const OWN_PREFIXES: &[&str] = &["accept", "content-", "grpc-", "if-", "proxy-"];

/// As [`end_to_end`], for a body that passes unchanged.
pub fn with_their_body(headers: &HeaderMap) -> HeaderMap {
    let mut passing = end_to_end(headers);
    passing.extend(headers.get(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind.clone())));
    passing
}

/// The headers that are meant for the other end, in either direction.
pub fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<&str> = listed.flat_map(|names| names.split(',')).map(str::trim).collect();
    let is_own = |name: &str| {
        OWN.iter().chain(&listed).any(|own| own.eq_ignore_ascii_case(name))
            || (OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                && !name.ends_with("-language")
                && !name.ends_with("-bin"))
    };
    let passing = headers.iter().filter(|(name, _)| !is_own(name.as_str()));
    passing.map(|(name, value)| (name.clone(), value.clone())).collect()
}
