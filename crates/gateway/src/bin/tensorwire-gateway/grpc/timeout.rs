//! gRPC's timeout: a number of at most eight digits, and a unit.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue};

use crate::failure::Failure;

const HEADER: &str = "grpc-timeout";
const MAX_COUNT: u32 = 99_999_999;
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];

pub fn read(headers: &HeaderMap) -> Result<Option<Duration>, Failure> {
    let Some(value) = headers.get(HEADER) else { return Ok(None) };
    let text = value.to_str().unwrap_or_default();
    let in_unit = |&(letter, unit): &(char, Duration)| {
        let count: u32 = text.strip_suffix(letter)?.parse().ok()?;
        Some(unit * count)
    };
    match UNITS.iter().find_map(in_unit) {
        Some(timeout) => Ok(Some(timeout)),
        None => Err(Failure::bad_request("grpc-timeout must be a number and a unit")),
    }
}

/// It is rounded up, so that the backend doesn't give up before the client does.
pub fn write(timeout: Duration, headers: &mut HeaderMap) {
    let in_unit = |&(letter, unit): &(char, Duration)| {
        let count = timeout.as_nanos().div_ceil(unit.as_nanos()).max(1);
        (count <= MAX_COUNT.into()).then(|| format!("{count}{letter}"))
    };
    if let Some(Ok(value)) = UNITS.iter().find_map(in_unit).map(HeaderValue::try_from) {
        headers.insert(HEADER, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::headers;

    #[test]
    fn it_is_passed_on_in_the_finest_unit_that_fits() {
        for (given, passed) in [
            ("0m", "1n"),
            ("7u", "7000n"),
            ("1S", "1000000u"),
            ("100000001n", "100001u"),
            ("2M", "120000m"),
            ("99999999H", "99999999H"),
        ] {
            let mut written = HeaderMap::new();
            write(read(&headers(&[(HEADER, given)])).unwrap().unwrap(), &mut written);
            assert_eq!(written[HEADER], passed);
        }
    }

    #[test]
    fn a_damaged_one_is_refused() {
        for given in ["", "S", "5", "5s", "-5S", "1.5S", "99999999999H"] {
            assert!(read(&headers(&[(HEADER, given)])).is_err(), "{given}");
        }
    }
}
