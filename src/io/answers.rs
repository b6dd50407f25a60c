//! What `inspect` and `diff` tell, as rows that the command and Python share.
#![expect(missing_docs, clippy::missing_errors_doc, reason = "only our front ends use them")]

use std::collections::HashMap;

use serde_json::{Number, Value, json};

use super::Format;
use crate::base::{MemoryOrder, Result, find_named, natural_key};
use crate::lazy::LazyTensor;
use crate::ops::{Difference, Inspection, Stats};

const STATS_KEYS: [&str; 7] = ["min", "max", "mean", "std", "nan", "inf", "zeros"];

/// A row of an answer.
pub trait Row: Sized {
    /// The keys besides `name` that it can be sorted by.
    const KEYS: &[&str];

    fn name(&self) -> &str;

    /// The number under one of the keys, if this row has it.
    fn number(&self, key: &str) -> Option<f64>;

    fn json(&self) -> Value;

    /// The key that a user has named, with a dash or with JSON's underscore.
    fn key(text: &str) -> Result<&'static str> {
        find_named("key", &text.replace('_', "-"), &[&["name"], Self::KEYS].concat(), |key| key)
    }

    /// Names go in their natural order, and numbers from the largest to the rows that have none.
    fn sort(rows: &mut [Self], key: &str) {
        match key {
            "name" => rows.sort_by_cached_key(|row| natural_key(row.name())),
            _ => rows.sort_by(|a, b| match (a.number(key), b.number(key)) {
                (Some(a), Some(b)) => b.total_cmp(&a),
                (a, b) => b.is_some().cmp(&a.is_some()),
            }),
        }
    }
}

/// All that is told of one tensor.
#[derive(Debug)]
pub struct TensorRow {
    pub file: String,
    pub format: Format,
    pub index: usize,
    pub tensor: LazyTensor<'static>,
    pub inspection: Inspection,
    pub digest: Option<String>,
    pub stats: Option<Stats>,
}

impl TensorRow {
    /// Whether sorting by this key takes the statistics.
    pub fn needs_stats(key: Option<&str>) -> bool {
        key.is_some_and(|key| STATS_KEYS.contains(&key))
    }

    pub fn new(
        (file, format): (&str, Format),
        index: usize,
        tensor: LazyTensor<'static>,
        with_stats: bool,
    ) -> Result<Self> {
        let inspection = tensor.inspect()?;
        let has_stats =
            with_stats && inspection.quantization().is_none() && tensor.dtype().is_real();
        let stats = has_stats.then(|| tensor.stats()).transpose()?;
        Ok(Self { file: file.into(), format, index, tensor, inspection, digest: None, stats })
    }

    pub fn dtype(&self) -> &'static str {
        self.inspection.quantization().unwrap_or(self.tensor.dtype().name())
    }

    pub fn layout(&self) -> &'static str {
        match self.tensor.memory_order() {
            MemoryOrder::RowMajor => "row-major",
            MemoryOrder::ColumnMajor => "column-major",
            MemoryOrder::Permuted => "permuted",
            MemoryOrder::Strided => "strided",
        }
    }
}

impl Row for TensorRow {
    const KEYS: &[&str] = GroupRow::KEYS;

    fn name(&self) -> &str {
        self.tensor.name().unwrap_or_default()
    }

    fn number(&self, key: &str) -> Option<f64> {
        GroupRow::of(self, "").number(key)
    }

    fn json(&self) -> Value {
        let mut object = json!({
            "file": self.file,
            "format": self.format.name(),
            "index": self.index,
            "name": self.tensor.name(),
            "dtype": self.dtype(),
            "shape": self.tensor.shape(),
            "dim_names": Vec::from_iter(self.tensor.dim_names()),
            "layout": self.layout(),
            "bytes": self.inspection.byte_len(),
            "metadata": self.tensor.metadata(),
        });
        if let Some(digest) = &self.digest {
            object["sha256"] = digest.as_str().into();
        }
        with_stats(object, self.stats)
    }
}

/// The tensors whose names start with the same parts.
#[derive(Debug)]
pub struct GroupRow {
    pub name: String,
    pub tensors: u64,
    pub elements: u64,
    /// Unless that of a tensor is unknown.
    pub bytes: Option<u64>,
    /// Unless a tensor has none.
    pub stats: Option<Stats>,
}

impl GroupRow {
    fn of(row: &TensorRow, name: &str) -> Self {
        let (elements, bytes) = (row.tensor.len() as u64, row.inspection.byte_len());
        let bytes = bytes.map(|bytes| bytes as u64);
        Self { name: name.into(), tensors: 1, elements, bytes, stats: row.stats }
    }

    /// A row for each first `parts` of a name, in the order in which they come. Dots and slashes divide the parts.
    pub fn group(rows: &[TensorRow], parts: std::num::NonZeroUsize) -> Vec<Self> {
        let (mut groups, mut places) = (Vec::<Self>::new(), HashMap::new());
        for row in rows {
            let name = row.name();
            // The slash that starts a path, as in ONNX, divides nothing.
            let mut ends = name.match_indices(['.', '/']).filter(|(at, _)| *at > 0);
            let name = ends.nth(parts.get() - 1).map_or(name, |(end, _)| &name[..end]);
            let own = Self::of(row, name);
            let place = *places.entry(name).or_insert(groups.len());
            let Some(group) = groups.get_mut(place) else {
                groups.push(own);
                continue;
            };
            group.tensors += 1;
            group.elements = group.elements.saturating_add(own.elements);
            group.bytes = group.bytes.zip(own.bytes).map(|(a, b)| a.saturating_add(b));
            group.stats = group.stats.zip(own.stats).map(|(a, b)| a.merged(b));
        }
        groups
    }
}

impl Row for GroupRow {
    const KEYS: &[&str] =
        &["tensors", "elements", "bytes", "min", "max", "mean", "std", "nan", "inf", "zeros"];

    fn name(&self) -> &str {
        &self.name
    }

    fn number(&self, key: &str) -> Option<f64> {
        let count = match key {
            "min" => return self.stats?.min(),
            "max" => return self.stats?.max(),
            "mean" => return self.stats?.mean(),
            "std" => return self.stats?.std(),
            "nan" => self.stats?.nan(),
            "inf" => self.stats?.inf(),
            "zeros" => self.stats?.zeros(),
            "tensors" => self.tensors,
            "elements" => self.elements,
            _ => self.bytes?,
        };
        Some(count as f64)
    }

    fn json(&self) -> Value {
        let Self { name, tensors, elements, bytes, stats } = self;
        let object =
            json!({ "name": name, "tensors": tensors, "elements": elements, "bytes": bytes });
        with_stats(object, *stats)
    }
}

fn with_stats(mut object: Value, stats: Option<Stats>) -> Value {
    let Some(stats) = stats else { return object };
    let [min, max] = match stats.integer_range() {
        Some((min, max)) => [min, max].map(|value| json!(Number::from_i128(value))),
        None => [json!(stats.min()), json!(stats.max())],
    };
    object["stats"] = json!({
        "min": min, "max": max, "mean": stats.mean(), "std": stats.std(),
        "nan": stats.nan(), "inf": stats.inf(), "zeros": stats.zeros(),
    });
    object
}

impl Row for Difference {
    const KEYS: &[&str] = &["differing", "not-finite", "max-error", "relative-error"];

    fn name(&self) -> &str {
        self.name().unwrap_or_default()
    }

    fn number(&self, key: &str) -> Option<f64> {
        match key {
            "differing" => self.count().map(|count| count as f64),
            "not-finite" => self.not_finite().map(|count| count as f64),
            // A new NaN or infinity is worse than any error.
            _ if self.not_finite()? > 0 => Some(f64::INFINITY),
            "max-error" => Some(self.max_error()?.min(f64::MAX)),
            _ => Some(self.relative_error()?.min(f64::MAX)),
        }
    }

    fn json(&self) -> Value {
        json!({
            "name": self.name(),
            "indexes": self.positions(),
            "message": self.to_string(),
            "differing": self.count(),
            "not_finite": self.not_finite(),
            "max_error": self.max_error(),
            "max_at": self.max_at(),
            "relative_error": self.relative_error(),
        })
    }
}
