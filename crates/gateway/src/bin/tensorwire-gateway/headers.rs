//! Which headers pass between a client and the backend.

use axum::http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use tensorwire::bridge::kserve::HEADER_LENGTH;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");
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
    for name in [CONTENT_TYPE, CONTENT_ENCODING] {
        if let Some(value) = headers.get(&name) {
            passing.insert(name, value.clone());
        }
    }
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

/// Whether a header only marks one request, and so differs each time. These are the names of W3C's
/// trace context, of Zipkin, Jaeger and Datadog, and of the clouds' balancers.
pub fn is_for_tracing(name: &HeaderName) -> bool {
    const PARTS: [&str; 4] = ["request-id", "correlation-id", "trace", "baggage"];
    let name = name.as_str();
    name == "b3"
        || name.starts_with("x-b3-")
        || name.starts_with("x-datadog-")
        || PARTS.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::headers;

    #[test]
    fn only_what_is_meant_for_the_other_end_passes() {
        let passing = [("x-tenant", "t"), ("accept-language", "de"), ("grpc-trace-bin", "AA")];
        let own = [
            ("connection", "close, X-Hop"),
            ("x-hop", "1"),
            ("content-encoding", "gzip"),
            ("grpc-timeout", "1S"),
            ("proxy-authorization", "secret"),
        ];
        let all = headers(&[&passing[..], &own].concat());
        assert_eq!(end_to_end(&all), headers(&passing));
        assert_eq!(with_their_body(&all)["content-encoding"], "gzip");
    }
}
