//! What the unit tests share.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use clap::Parser;

use crate::args::Args;

pub fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
    let pair = |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    pairs.iter().map(pair).collect()
}

/// The options of a gateway with these backends.
pub fn args(backends: &str) -> Args {
    Args::parse_from(["gateway", "--backend", backends])
}
