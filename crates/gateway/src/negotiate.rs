//! The formats of a request and of its answer, from its headers.

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use headers_accept::Accept;
use mediatype::MediaType;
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
        Self::negotiate(headers, &[], Format::Json)
    }

    /// As [`of`](Self::of), for the routes of the Open Inference Protocol. There JSON is `kserve`, and
    /// so is what its clients send unasked: no type, plain bytes, or curl's default.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn of_inference(headers: &HeaderMap) -> Result<Self, Error> {
        Self::negotiate(
            headers,
            &["", "application/octet-stream", "application/x-www-form-urlencoded"],
            Format::Kserve,
        )
    }

    fn negotiate(
        headers: &HeaderMap,
        also_json: &[&'static str],
        json: Format,
    ) -> Result<Self, Error> {
        let format_of = |essence: &str| {
            let is_its = |format: &Format| {
                essence == format.media_type()
                    || essence.strip_prefix("application/x-") == Some(format.name())
            };
            (essence == JSON || also_json.contains(&essence))
                .then_some(json)
                .or_else(|| Format::ALL.iter().copied().find(is_its))
        };
        let known =
            || Format::ALL.iter().map(|format| format.media_type()).collect::<Vec<_>>().join(", ");
        let stated = headers
            .get(CONTENT_TYPE)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase())
            .unwrap_or_default();
        let request =
            format_of(stated.split(';').next().unwrap_or_default().trim()).ok_or_else(|| {
                Error::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    format!("the Content-Type must be one of {}", known()),
                )
            })?;
        let accepted: Vec<&str> = headers
            .get_all(ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .filter(|value| !value.trim().is_empty())
            .collect();
        let accept =
            if accepted.is_empty() { "*/*".parse() } else { accepted.join(",").parse::<Accept>() };
        let accept = accept
            .map_err(|_| Error::new(StatusCode::BAD_REQUEST, "the Accept header can't be read"))?;
        // The request's own comes first, and so wins a wildcard.
        let writable = [request]
            .into_iter()
            .chain(Format::ALL.iter().copied())
            .filter(|format| format.is_writable() && !format.is_folder());
        let names = writable
            .map(|format| if format == json { JSON } else { format.media_type() })
            .chain([json.media_type()])
            .chain(also_json.iter().copied());
        let offered: Vec<MediaType<'_>> =
            names.filter_map(|name| MediaType::parse(name).ok()).collect();
        let response = accept.negotiate(&offered).and_then(|chosen| format_of(&chosen.to_string()));
        let response = response.ok_or_else(|| {
            Error::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow one of {}", known()))
        })?;
        Ok(Self { request, response })
    }
}
