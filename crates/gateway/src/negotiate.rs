//! The formats of a request and of its answer, from its headers.

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use tensorwire::Format;

use crate::Error;

const JSON: &str = "application/json";

/// The format that a request is in, and the one to answer in. Without `Accept` they are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Formats {
    /// The format that `Content-Type` names.
    pub request: Format,
    /// The format that `Accept` asks for.
    pub response: Format,
}

impl Formats {
    /// By each format's [media type](Format::media_type).
    ///
    /// # Errors
    ///
    /// 415 for an unknown `Content-Type`, and 406 for an `Accept` that no format meets.
    pub fn of(headers: &HeaderMap) -> Result<Self, Error> {
        let request = format_of(&content_type(headers), Format::Json).ok_or_else(unknown_type)?;
        let response = accepted(headers, request, Format::Json).ok_or_else(unknown_accept)?;
        Ok(Self { request, response })
    }

    /// As [`of`](Self::of), for the routes of the Open Inference Protocol. There JSON is `kserve`. Model
    /// servers ignore both headers, so a type counts only if it could be that of a tensor format.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn of_inference(headers: &HeaderMap) -> Result<Self, Error> {
        let stated = content_type(headers);
        let request = format_of(&stated, Format::Kserve)
            .or((!could_be_a_format(&stated)).then_some(Format::Kserve))
            .ok_or_else(unknown_type)?;
        let wants_a_format =
            weighted(headers, ACCEPT).iter().any(|(name, _)| could_be_a_format(name));
        let response = accepted(headers, request, Format::Kserve)
            .or((!wants_a_format).then_some(Format::Kserve))
            .ok_or_else(unknown_accept)?;
        Ok(Self { request, response })
    }
}

fn content_type(headers: &HeaderMap) -> String {
    weighted(headers, CONTENT_TYPE).into_iter().next().unwrap_or_default().0
}

fn could_be_a_format(media_type: &str) -> bool {
    ["application/x-", "application/vnd."].iter().any(|start| media_type.starts_with(start))
        && !["json", "urlencoded"].iter().any(|end| media_type.ends_with(end))
}

fn format_of(media_type: &str, json: Format) -> Option<Format> {
    let is_its = |format: &Format| {
        media_type == format.media_type()
            || media_type.strip_prefix("application/x-") == Some(format.name())
    };
    if media_type == JSON || (json, media_type) == (Format::Kserve, "application/octet-stream") {
        return Some(json);
    }
    as_bytes().find(is_its)
}

fn as_bytes() -> impl Iterator<Item = Format> {
    Format::ALL.iter().copied().filter(|format| !format.is_folder())
}

/// Of equal weights, a named format wins over a wildcard, and a wildcard gives the request's own.
fn accepted(headers: &HeaderMap, request: Format, json: Format) -> Option<Format> {
    let mut asked = weighted(headers, ACCEPT);
    if asked.is_empty() {
        asked.push(("*/*".into(), 1.0));
    }
    let named: Vec<_> =
        asked.iter().filter_map(|(name, weight)| Some((format_of(name, json)?, *weight))).collect();
    let is_wildcard = |name: &str| ["*", "*/*", "application/*"].contains(&name);
    let others =
        asked.iter().find(|(name, _)| is_wildcard(name)).into_iter().flat_map(|(_, weight)| {
            let unnamed = |format: &Format| named.iter().all(|(own, _)| own != format);
            [request].into_iter().chain(as_bytes()).filter(unnamed).map(|format| (format, *weight))
        });
    heaviest(named.iter().copied().chain(others).filter(|(format, _)| format.is_writable()))
}

/// The first of those with the greatest weight, unless that is 0.
pub(crate) fn heaviest<T>(choices: impl Iterator<Item = (T, f32)>) -> Option<T> {
    let allowed = choices.filter(|(_, weight)| *weight > 0.0);
    allowed.min_by(|a, b| b.1.total_cmp(&a.1)).map(|(choice, _)| choice)
}

/// The entries of a header such as `Accept`, in lower case, each with its `q` and no other parameter.
/// Real clients don't keep to the grammar: Java sends `*; q=.2`.
pub(crate) fn weighted(headers: &HeaderMap, name: HeaderName) -> Vec<(String, f32)> {
    let entry = |entry: &str| {
        let entry = entry.to_ascii_lowercase();
        let mut pieces = entry.split(';').map(str::trim);
        let name = pieces.next().filter(|name| !name.is_empty())?.to_owned();
        Some((name, pieces.find_map(|piece| piece.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0)))
    };
    let values = headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
    // No client has more to say, and the choice compares them in pairs.
    values.flat_map(|value| value.split(',')).filter_map(entry).take(100).collect()
}

fn unknown_type() -> Error {
    Error::new(
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        format!("the Content-Type must be one of {}", listed(as_bytes())),
    )
}

fn unknown_accept() -> Error {
    let writable = listed(as_bytes().filter(|format| format.is_writable()));
    Error::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow one of {writable}"))
}

fn listed(formats: impl Iterator<Item = Format>) -> String {
    formats.map(Format::media_type).collect::<Vec<_>>().join(", ")
}
