//! A tensor's statistics, with a histogram.

use std::io::{self, Write};

use serde_json::{Value, json};
use tensorwire::{CastMode, DType, LazyTensor};

use crate::Result;

pub fn of(tensor: &LazyTensor<'_>, bins: usize) -> Result<Value> {
    let stats = tensor.stats()?;
    let (min, max) = (stats.min().unwrap_or(0.0), stats.max().unwrap_or(0.0));
    let mut histogram = Histogram { min, max, counts: vec![0; bins], pending: Vec::new() };
    if bins > 0 {
        tensor.cast_with(DType::F64, CastMode::Round)?.element_bytes()?.write_to(&mut histogram)?;
    }
    Ok(json!({
        "min": stats.min(), "max": stats.max(), "mean": stats.mean(), "std": stats.std(),
        "nan": stats.nan(), "inf": stats.inf(), "zeros": stats.zeros(),
        "integerRange": stats.integer_range().map(|(min, max)| [min.to_string(), max.to_string()]),
        "histogram": histogram.counts,
    }))
}

/// Counts the finite f64s that are written to it, in bins of equal width.
struct Histogram {
    min: f64,
    max: f64,
    counts: Vec<u64>,
    pending: Vec<u8>,
}

impl Write for Histogram {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend(bytes);
        // Halves keep the width of any range finite.
        let (low, width, bins) =
            (self.min / 2.0, self.max / 2.0 - self.min / 2.0, self.counts.len());
        let values = self.pending.as_chunks().0.iter().map(|value| f64::from_le_bytes(*value));
        for value in values.filter(|value| value.is_finite()) {
            let bin = (value / 2.0 - low) / width * bins as f64;
            self.counts[(bin as usize).min(bins - 1)] += 1;
        }
        self.pending.drain(..self.pending.len() / 8 * 8);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
