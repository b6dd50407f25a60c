//! From the JSON that names a codec to a step of a chunk's pipeline.

use serde_json::Value;

use super::description::{field, name_of, unsupported, wrong};
use crate::base::{Result, to_usize};
use crate::bridge::chunked::Element;
use crate::bridge::chunked::checksums::{Algorithm, Checksum};
use crate::bridge::chunked::compression::Compressor;
use crate::bridge::chunked::filters::{Delta, Filter, Step};

/// Version 3 has numcodecs' own codecs under a prefix.
pub(super) fn plain_name(codec: &Value) -> &str {
    let name = name_of(codec);
    name.strip_prefix("numcodecs.").unwrap_or(name)
}

/// Version 2 has a codec's settings beside its name.
fn own_setting<'v>(codec: &'v Value, name: &str) -> &'v Value {
    field(codec.get("configuration").unwrap_or(codec), name)
}

/// netCDF-C has written numbers as strings.
fn number(codec: &Value, name: &str, default: u64) -> Result<u64> {
    match own_setting(codec, name) {
        Value::Null => Some(default),
        Value::String(digits) => digits.parse().ok(),
        other => other.as_u64(),
    }
    .ok_or_else(|| wrong(name))
}

pub(super) fn delta(codec: &Value, element: Element) -> Result<Delta> {
    let stated = |key| own_setting(codec, key).as_str().map(Element::of_version_2).transpose();
    let own = stated("dtype")?.ok_or_else(|| wrong("delta's dtype"))?;
    let stored = stated("astype")?.unwrap_or(own);
    let is_plain =
        own.dtype == element.dtype && [own, stored, element].iter().all(|one| !one.is_big_endian);
    Delta::new(own.dtype, stored.dtype)
        .filter(|_| is_plain)
        .ok_or_else(|| unsupported("dtype of the codec", name_of(codec)))
}

/// The step for a codec that makes bytes of bytes.
pub(super) fn step(codec: &Value, element: Element) -> Result<Step> {
    match Compressor::named(plain_name(codec)) {
        Some(compressor) => Ok(Step::Compressor(compressor)),
        None => filter(codec, element).map(Step::Filter),
    }
}

fn filter(codec: &Value, element: Element) -> Result<Filter> {
    let (algorithm, is_at_start) = match plain_name(codec) {
        "shuffle" => {
            return Ok(Filter::Shuffle(match number(codec, "elementsize", 4)? {
                // netCDF-C means the width of the array's elements.
                0 => element.width.unwrap_or(1),
                width => to_usize(width),
            }));
        }
        "adler32" => (Algorithm::Adler32, true),
        "crc32" => (Algorithm::Crc32, true),
        "crc32c" => (Algorithm::Crc32c, false),
        "fletcher32" => (Algorithm::Fletcher32, false),
        "jenkins_lookup3" if own_setting(codec, "prefix").is_null() => {
            (Algorithm::Lookup3(number(codec, "initval", 0)? as u32), false)
        }
        _ => return Err(unsupported("codec", name_of(codec))),
    };
    let is_at_start = match own_setting(codec, "location").as_str() {
        None => is_at_start,
        Some("start") => true,
        Some("end") => false,
        Some(_) => return Err(wrong("checksum's location")),
    };
    Ok(Filter::Checksum(Checksum { algorithm, is_at_start }))
}
