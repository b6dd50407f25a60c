//! gRPC's status, in trailers.

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use crate::failure::Failure;
use crate::headers::end_to_end;

const CODE: &str = "grpc-status";
const MESSAGE: &str = "grpc-message";
/// Clients refuse more than 8 KiB of trailers, and an escape takes three bytes.
const MAX_MESSAGE_BYTES: usize = 2000;
const INVALID_ARGUMENT: u8 = 3;
const INTERNAL: u8 = 13;

/// Codes and their HTTP statuses. In either direction the first counts.
const CODES: &[(u8, u16)] = &[
    (4, 504),
    (5, 404),
    (6, 409),
    (7, 403),
    (8, 429),
    (8, 413),
    (12, 501),
    (13, 500),
    (14, 503),
    (14, 502),
    (16, 401),
    (INVALID_ARGUMENT, 400),
    (9, 400),
    (11, 400),
    (4, 408),
];

/// The trailers that end a call.
pub fn write(end: Result<HeaderMap, Failure>) -> HeaderMap {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
    let (code, headers, mut message) = match end {
        Ok(headers) => (0, headers, String::new()),
        Err(failure) => {
            let status = failure.status();
            let listed =
                CODES.iter().find(|(_, own)| *own == status.as_u16()).map(|(code, _)| *code);
            let other = if status.is_client_error() { INVALID_ARGUMENT } else { INTERNAL };
            (
                failure.grpc_code.or(listed).unwrap_or(other),
                failure.headers.clone(),
                failure.error.to_string(),
            )
        }
    };
    while message.len() > MAX_MESSAGE_BYTES {
        message.pop();
    }
    let mut trailers = end_to_end(&headers);
    trailers.insert(CODE, u16::from(code).into());
    if let Ok(message) = HeaderValue::try_from(utf8_percent_encode(&message, ESCAPED).to_string())
        && code != 0
    {
        trailers.insert(MESSAGE, message);
    }
    trailers
}

/// The end of a call, if these headers or trailers state it.
pub fn read(headers: &HeaderMap) -> Option<Result<(), Failure>> {
    let code: u8 = headers.get(CODE)?.to_str().ok()?.parse().ok()?;
    if code == 0 {
        return Some(Ok(()));
    }
    let status = CODES
        .iter()
        .find(|(own, _)| *own == code)
        .and_then(|(_, status)| StatusCode::from_u16(*status).ok());
    let message =
        percent_decode(headers.get(MESSAGE).map_or(&[], HeaderValue::as_bytes)).decode_utf8_lossy();
    let mut failure = Failure::new(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), message);
    (failure.grpc_code, failure.headers) = (Some(code), end_to_end(headers));
    Some(Err(failure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::headers;

    #[test]
    fn a_backends_code_and_words_pass_unchanged() {
        for code in ["1", "2", "9", "14", "15"] {
            let given = headers(&[(CODE, code), (MESSAGE, "100%25%20gr%C3%B6%C3%9Fer%0A")]);
            assert_eq!(write(Err(read(&given).unwrap().unwrap_err())), given);
        }
    }

    #[test]
    fn a_long_message_is_cut_to_what_clients_take() {
        let trailers = write(Err(Failure::unfit("ß".repeat(5000))));
        assert_eq!((&trailers[CODE], trailers[MESSAGE].len()), (&HeaderValue::from(3), 6000));
    }
}
