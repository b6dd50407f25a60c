//! The keys of a tensor's metadata that say what its numbers mean, by the CF conventions.
//!
//! A number there is decimal, and several are a list in brackets. A format that spells them otherwise translates.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Entry, Metadata};
use crate::base::{Error, Quoted, Remedy, Result, error};
use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};

pub(crate) const SCALE: &str = "scale_factor";
pub(crate) const OFFSET: &str = "add_offset";
pub(crate) const FILL_VALUE: &str = "_FillValue";
pub(crate) const MISSING_VALUE: &str = "missing_value";
/// NetCDF-3 has no unsigned integers, and stores them as signed ones with this key.
pub(crate) const UNSIGNED: &str = "_Unsigned";
const UNITS: &str = "units";
const CALENDAR: &str = "calendar";
/// The names of an enum's values.
pub(crate) const ENUM: &str = "enum";
/// The colour of each index, as red, green and blue.
pub(crate) const PALETTE: &str = "palette";

/// The keys whose values stand for a missing element.
pub(crate) const MARK_KEYS: [&str; 2] = [FILL_VALUE, MISSING_VALUE];
/// The keys without which the stored numbers are wrong.
pub const PACKING_KEYS: [&str; 5] = [SCALE, OFFSET, FILL_VALUE, MISSING_VALUE, UNSIGNED];
pub(crate) const MEANING_KEYS: [&str; 9] =
    [SCALE, OFFSET, FILL_VALUE, MISSING_VALUE, UNSIGNED, UNITS, CALENDAR, ENUM, PALETTE];

/// The keys whose values are in the same units as the stored numbers.
pub(crate) const RANGE_KEYS: [&str; 3] = ["valid_range", "valid_min", "valid_max"];

/// Along each axis, an f8 weight has one scale, one for each position, or one for each block of this length.
pub(crate) const SCALE_BLOCK_LEN: usize = 128;

pub(crate) fn is_f8(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() == Some(8)
}

/// The names of the weights whose scale a tensor of this name may be. DeepSeek's `_inv` is a factor too.
pub(crate) fn weights_of_scale(name: &str) -> impl Iterator<Item = String> {
    let ends =
        [("_scale", ""), ("_scale_inv", ""), (".scale_weight", ".weight"), (".scale", ".weight")];
    ends.into_iter().filter_map(move |(end, own)| Some(format!("{}{own}", name.strip_suffix(end)?)))
}

/// What a tensor's metadata says of its numbers.
#[derive(Clone, Copy)]
pub(crate) struct Meaning<'e> {
    dtype: DType,
    metadata: &'e Metadata,
}

impl Entry {
    pub fn meaning(&self) -> Meaning<'_> {
        Meaning { dtype: self.dtype, metadata: self.metadata() }
    }

    /// Sets keys of the metadata, and removes those without a value. The metadata is then the tensor's own.
    pub fn change_metadata<'k>(
        &mut self,
        changes: impl IntoIterator<Item = (&'k str, Option<String>)>,
    ) {
        for (key, value) in changes {
            if self.metadata().get(key) == value.as_ref() {
                continue;
            }
            self.relabel(|labels| {
                let metadata = Arc::make_mut(labels.metadata.get_or_insert_default());
                match value {
                    Some(value) => metadata.insert(key.into(), value),
                    None => metadata.remove(key),
                };
                labels.metadata.take_if(|metadata| metadata.is_empty());
                labels.is_files_metadata = false;
            });
        }
    }
}

impl<'e> Meaning<'e> {
    pub fn is_empty(self) -> bool {
        MEANING_KEYS.iter().all(|key| !self.metadata.contains_key(*key))
    }

    pub fn scale(self) -> Result<Option<f64>> {
        self.one_number(SCALE)
    }

    pub fn offset(self) -> Result<Option<f64>> {
        self.one_number(OFFSET)
    }

    /// The integer dtype of the other sign, if `_Unsigned` says that the stored bits are meant as that.
    pub fn other_sign(self) -> Option<DType> {
        use DType::*;
        let mut pairs = [(I8, U8), (I16, U16), (I32, U32), (I64, U64)].into_iter();
        pairs.find_map(|(signed, unsigned)| match self.text(UNSIGNED) {
            "true" if self.dtype == signed => Some(unsigned),
            "false" if self.dtype == unsigned => Some(signed),
            _ => None,
        })
    }

    /// The bits of the elements that this key marks as missing. A mark is rounded to a float's precision, and one that no
    /// element can have is left out.
    pub fn marks_of(self, key: &str) -> Result<Vec<u64>> {
        let Some(real) = Real::of(self.dtype) else { return Ok(Vec::new()) };
        let mode = if self.dtype.is_float() { CastMode::Round } else { CastMode::Exact };
        let of_other_sign = |number| Real::of(self.other_sign()?)?.cast(number, mode);
        let bits = |number| real.cast(number, mode).or_else(|| of_other_sign(number));
        Ok(self.numbers(key)?.into_iter().filter_map(bits).collect())
    }

    /// The bits of all missing elements but NaN, sorted. A mark of 0.0 also marks -0.0, and the reverse.
    pub fn marks(self) -> Result<Vec<u64>> {
        let Some(real) = Real::of(self.dtype) else { return Ok(Vec::new()) };
        let mut marks = [self.marks_of(FILL_VALUE)?, self.marks_of(MISSING_VALUE)?].concat();
        marks.retain(|bits| !real.value(*bits).as_f64().is_nan());
        if marks.iter().any(|bits| real.value(*bits).as_f64() == 0.0) {
            marks.extend(
                [0.0, -0.0]
                    .into_iter()
                    .filter_map(|zero| real.cast(Number::Float(zero), CastMode::Exact)),
            );
        }
        marks.sort_unstable();
        marks.dedup();
        Ok(marks)
    }

    /// The first key on which two tensors disagree, and a message with each one's value.
    pub fn difference(self, other: Self) -> Option<(&'static str, String)> {
        let key = MEANING_KEYS.into_iter().find(|key| {
            self.metadata.get(*key) != other.metadata.get(*key)
                && self.normal_form(key) != other.normal_form(key)
        })?;
        let [own, others] = [self, other].map(|side| shown_value(side.metadata.get(key)));
        Some((key, format!("{key}: {own} and {others}")))
    }

    /// Refuses to leave out a key that changes what the numbers are. `is_kept` tells the keys that have a place.
    pub fn refuse_loss(self, target: &str, is_kept: impl Fn(&str) -> bool) -> Result<()> {
        static NONE: Metadata = Metadata::new();
        let plain = Self { metadata: &NONE, ..self };
        let matters = |key: &str| match key {
            FILL_VALUE | MISSING_VALUE if self.dtype.width().is_none() => false,
            FILL_VALUE | MISSING_VALUE => !self.mark_texts(key).is_ok_and(|all| all.is_empty()),
            _ => self.normal_form(key) != plain.normal_form(key),
        };
        let is_lost =
            |key: &&str| self.metadata.contains_key(*key) && !is_kept(key) && matters(key);
        let Some(key) = PACKING_KEYS.into_iter().find(is_lost) else { return Ok(()) };
        let error = error!(
            WouldLoseData,
            "{target} has no place for its {key}, without which the numbers are wrong"
        );
        // Only real numbers can be unpacked.
        let remedy = if self.dtype.is_complex() { Remedy::DropMetadata } else { Remedy::Unpack };
        Err(error.with_remedy(remedy))
    }

    /// Text that is equal for all spellings of one meaning, and for its default.
    fn normal_form(self, key: &str) -> String {
        let normal = match key {
            SCALE => self.scale().map(|scale| scale.unwrap_or(1.0).to_string()),
            OFFSET => self.offset().map(|offset| (offset.unwrap_or(0.0) + 0.0).to_string()),
            // It makes no difference which of the two keys has a mark.
            FILL_VALUE | MISSING_VALUE => self.mark_texts(FILL_VALUE).and_then(|mut all| {
                all.append(&mut self.mark_texts(MISSING_VALUE)?);
                Ok(format!("{all:?}"))
            }),
            UNSIGNED => Ok(self.other_sign().is_some().to_string()),
            CALENDAR if ["standard", "gregorian"].contains(&self.text(key)) => Ok(String::new()),
            _ => Ok(self.text(key).into()),
        };
        normal.unwrap_or_else(|_| format!("?{}", self.text(key)))
    }

    /// The marks of one key, spelled alike for all dtypes. NaN is left out, since it is missing without any mark.
    fn mark_texts(self, key: &str) -> Result<BTreeSet<String>> {
        let is_nan = |number: &Number| number.as_f64().is_nan();
        let plain = |number: Number| match spell(number).trim_end_matches(".0") {
            "-0" => "0".to_owned(),
            text => text.to_owned(),
        };
        if let Some(real) = Real::of(self.dtype) {
            let values = self.marks_of(key)?.into_iter().map(|bits| real.value(bits));
            return Ok(values.filter(|value| !is_nan(value)).map(plain).collect());
        }
        let only = match parse_numbers(self.text(key)).filter(|_| self.dtype.is_complex()) {
            Some(parts) if parts.iter().any(is_nan) => String::new(),
            Some(parts) => Vec::from_iter(parts.into_iter().map(plain)).join(","),
            None => self.text(key).into(),
        };
        Ok(BTreeSet::from_iter((!only.is_empty()).then_some(only)))
    }

    /// A key's value without the quotes of JSON. It is empty if the key is absent.
    fn text(self, key: &str) -> &'e str {
        self.metadata.get(key).map_or("", |text| text.trim().trim_matches('"'))
    }

    fn one_number(self, key: &str) -> Result<Option<f64>> {
        match self.numbers(key)?[..] {
            [] => Ok(None),
            [number] => Ok(Some(number.as_f64())),
            _ => Err(self.no_number(key)),
        }
    }

    fn numbers(self, key: &str) -> Result<Vec<Number>> {
        let Some(text) = self.metadata.get(key) else { return Ok(Vec::new()) };
        parse_numbers(text).ok_or_else(|| self.no_number(key))
    }

    fn no_number(self, key: &str) -> Error {
        let text = self.metadata.get(key).map_or("", String::as_str);
        error!(Unsupported, "its {key} {} is not one number", Quoted(text))
            .with_remedy(Remedy::DropMetadata)
    }
}

/// A key's value for a message.
pub(crate) fn shown_value(value: Option<&String>) -> String {
    value.map_or("none".into(), |text| Quoted(text).to_string())
}

/// The most numbers of one key. Each element is compared with each mark.
const MAX_NUMBERS: usize = 64;

pub(crate) fn parse_numbers(text: &str) -> Option<Vec<Number>> {
    let text = text.trim();
    let items = text.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(text);
    let number = |item: &str| match item.trim().trim_matches('"') {
        "true" => Some(Number::Integer(1)),
        "false" => Some(Number::Integer(0)),
        item => {
            let float = || item.parse().ok().or_else(|| from_base64(item)).map(Number::Float);
            item.parse().ok().map(Number::Integer).or_else(float)
        }
    };
    let items = items.split(',').filter(|item| !["", "null"].contains(&item.trim()));
    items
        .take(MAX_NUMBERS + 1)
        .map(number)
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() <= MAX_NUMBERS)
}

/// xarray spells a float's `_FillValue` as the base64 of its eight bytes, and release 0.3 stored that in any format.
fn from_base64(text: &str) -> Option<f64> {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = text.strip_suffix('=').filter(|digits| digits.len() == 11)?;
    let value = |digit| DIGITS.iter().position(|own| *own == digit).map(|value| value as u128);
    let bits = digits.bytes().try_fold(0, |bits, digit| Some(bits << 6 | value(digit)?))?;
    Some(f64::from_bits(((bits >> 2) as u64).swap_bytes()))
}

/// One number by itself, several in brackets, and `None` for none.
pub(crate) fn as_list(spelled: impl IntoIterator<Item = String>) -> Option<String> {
    let mut all = Vec::from_iter(spelled);
    if all.len() > 1 { Some(format!("[{}]", all.join(","))) } else { all.pop() }
}

/// A number as JSON has it, or as Python has NaN and the infinities.
pub(crate) fn spell(number: Number) -> String {
    match number {
        Number::Integer(value) => value.to_string(),
        Number::Float(value) if value.is_infinite() => {
            if value < 0.0 { "-Infinity" } else { "Infinity" }.into()
        }
        Number::Float(value) => format!("{value:?}"),
    }
}

/// The metadata without these keys. It stays the same map if it has none of them.
pub(crate) fn without_keys(
    metadata: Option<Arc<Metadata>>,
    keys: &[&str],
) -> Option<Arc<Metadata>> {
    match metadata {
        Some(all) if keys.iter().any(|key| all.contains_key(*key)) => {
            super::metadata_of(all.iter().filter(|(key, _)| !keys.contains(&key.as_str())))
        }
        unchanged => unchanged,
    }
}
