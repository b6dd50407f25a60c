//! The listing for programs.

use serde_json::{Number, Value, json};
use tensorwire::Format;
use tensorwire::ops::Stats;

use super::ShownTensor;
use crate::report::is_unsafe;

pub fn line(file: &str, format: Format, listed: &ShownTensor) -> String {
    let tensor = &listed.tensor;
    let mut object = json!({
        "file": file,
        "format": format.name(),
        "index": listed.index,
        "name": tensor.name(),
        "dtype": listed.dtype(),
        "shape": tensor.shape(),
        "dim_names": tensor.dim_names().collect::<Vec<_>>(),
        "layout": listed.layout(),
        "bytes": listed.inspection.byte_len(),
        "metadata": tensor.metadata(),
    });
    if let Some(digest) = &listed.digest {
        object["sha256"] = digest.as_str().into();
    }
    if let Some(own) = &listed.stats {
        object["stats"] = stats(own);
    }
    // JSON itself lets some control characters through.
    let mut line = String::new();
    for character in object.to_string().chars() {
        match is_unsafe(character) {
            true => line += &format!("\\u{:04x}", u32::from(character)),
            false => line.push(character),
        }
    }
    line
}

fn stats(stats: &Stats) -> Value {
    let [min, max] = match stats.integer_range() {
        Some((min, max)) => [min, max].map(|value| json!(Number::from_i128(value))),
        None => [json!(stats.min()), json!(stats.max())],
    };
    json!({
        "min": min, "max": max, "mean": stats.mean(), "std": stats.std(),
        "nan": stats.nan(), "inf": stats.inf(), "zeros": stats.zeros(),
    })
}
