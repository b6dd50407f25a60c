//! The library's measures of a box of one tensor, or of its errors against another.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::Write;

use serde::Deserialize;
use serde_json::{Value, json};
use tensorwire::ops::{Stats, Values};
use tensorwire::{DType, LazyTensor};

use crate::host::{self, Output};
use crate::{Error, Result};

type Key = (u32, usize);

thread_local! {
    /// The two sides of what the viewer shows, by their source and position.
    static KEPT: RefCell<VecDeque<(Key, LazyTensor<'static>)>> = const { RefCell::new(VecDeque::new()) };
}

/// What a request says of a measure.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Measure {
    /// None for a scalar.
    slice: Option<String>,
    /// Whether to load all of the tensor, so that later calls needn't decode or fetch it again.
    keeps: bool,
    size: Vec<usize>,
    landmark: String,
    from: usize,
    pub bins: usize,
    range: [f64; 2],
}

impl Measure {
    pub fn part(&self, key: Key, tensor: &LazyTensor<'static>) -> Result<LazyTensor<'static>> {
        let kept = KEPT.with_borrow(|all| all.iter().find(|(own, _)| *own == key).cloned());
        let whole = match kept {
            Some((_, kept)) => kept,
            None if self.keeps => {
                KEPT.with_borrow_mut(|all| all.truncate(1));
                let loaded = LazyTensor::from(tensor.load()?);
                if !host::has_failed() {
                    KEPT.with_borrow_mut(|all| all.push_front((key, loaded.clone())));
                }
                loaded
            }
            None => tensor.clone(),
        };
        let Some(slice) = &self.slice else { return Ok(whole) };
        Ok(whole.slice(&slice.parse()?)?)
    }

    pub fn answer(&self, action: &str, sides: &[LazyTensor<'static>]) -> Result<Value> {
        let values = match sides {
            [tensor] if action == "texts" => return texts(tensor),
            [tensor] => Values::of(tensor)?,
            [a, b] => Values::errors(a, b)?,
            _ => return Err(Error::Invalid("a measure takes one tensor, or two".into())),
        };
        Ok(match action {
            "summary" => {
                let summary = values.summary()?;
                json!({ "stats": stats(summary.stats), "usual": summary.usual, "scale": summary.scale })
            }
            "histogram" => {
                let found = values.histogram(self.bins, self.range)?;
                json!({ "counts": found.counts, "below": found.below, "above": found.above })
            }
            "find" => json!(values.find(self.landmark.parse()?, self.from)?),
            _ => {
                let cells = values.reduce(&self.size)?;
                for floats in [&cells.first, &cells.min, &cells.max] {
                    Output.write_all(bytemuck::cast_slice(floats))?;
                }
                Output.write_all(bytemuck::cast_slice(&cells.nan))?;
                json!({ "shape": cells.shape, "steps": cells.steps })
            }
        })
    }
}

/// The statistics, with a histogram from the smallest value to the largest.
pub fn with_histogram(tensor: &LazyTensor<'_>, bins: usize) -> Result<Value> {
    let own = tensor.stats()?;
    let (mut all, range) = (stats(own), [own.min(), own.max()].map(|end| end.unwrap_or(0.0)));
    let counts = (bins > 0).then(|| Values::of(tensor)?.histogram(bins, range)).transpose()?;
    all["histogram"] = counts.unwrap_or_default().counts.into();
    Ok(all)
}

fn stats(stats: Stats) -> Value {
    json!({
        "min": stats.min(), "max": stats.max(), "mean": stats.mean(), "std": stats.std(),
        "nan": stats.nan(), "inf": stats.inf(), "zeros": stats.zeros(),
        "integerRange": stats.integer_range().map(|(min, max)| [min.to_string(), max.to_string()]),
    })
}

/// Each element exactly: a number as the command prints it, and strings and bytes whole.
fn texts(tensor: &LazyTensor<'_>) -> Result<Value> {
    let flat = tensor.load()?.without_dim_names().reshape(&[tensor.len() as isize])?;
    let whole = |(_, bytes): (_, &[u8])| match flat.dtype() {
        DType::String => String::from_utf8_lossy(bytes).into_owned(),
        _ => format!("b\"{}\"", bytes.escape_ascii()),
    };
    match flat.dtype() {
        DType::String | DType::Binary => Ok(flat.variable_elements()?.map(whole).collect()),
        _ => (0..flat.len()).map(|at| Ok(flat.index(0, at as isize)?.preview())).collect(),
    }
}
