//! The elements of rows, with a value in the place of each null.

use std::io::Write;
use std::ops::Range;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::leaf::{ElementAt, element_at};
use super::lists::{Descent, RangeOf, in_row, list_parts};
use super::{ColumnType, Listed};
use crate::base::{Nulls, Quoted, Result, error, push};
use crate::bridge::arrow::malformed;
use crate::codec::Reading;
use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};
use crate::store::Spool;

/// For each column, whether the options fill its nulls. A number goes into text only if all that is chosen is text.
pub(in crate::bridge::arrow) fn filled_columns(
    listed: &[Listed],
    reading: &Reading,
) -> Result<Vec<bool>> {
    let Nulls::Fill(value) = &reading.options.nulls else { return Ok(Vec::new()) };
    let mut chosen = super::wanted(listed, reading)?;
    if let Some(choice) = &reading.choice {
        chosen.retain(|(column, _)| choice.has(column.member.name.as_deref().unwrap_or_default()));
    }
    let is_number = |column_type: &ColumnType| column_type.dtype.width().is_some();
    if number_of(value).is_some() && chosen.iter().any(|(_, own)| is_number(own)) {
        chosen.retain(|(_, own)| is_number(own));
    }
    let is_chosen = |one: &Listed| chosen.binary_search_by_key(&one.index, |(own, _)| own.index);
    Ok(listed.iter().map(|one| is_chosen(one).is_ok()).collect())
}

fn number_of(value: &str) -> Option<Number> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" => Some(Number::Integer(1)),
        "false" => Some(Number::Integer(0)),
        text => {
            text.parse().map(Number::Integer).ok().or_else(|| text.parse().map(Number::Float).ok())
        }
    }
}

/// As [`Descent::leaf`], for rows that have nulls.
pub(super) fn filled(
    rows: &ArrayRef,
    first_row: usize,
    descent: &mut Descent,
    dtype: DType,
    value: &str,
) -> Result<ArrayRef> {
    descent.learn(rows);
    let (mut levels, mut values) = (Vec::new(), rows);
    while let Some((items, range_of)) = list_parts(values) {
        levels.push((values.logical_nulls(), range_of));
        values = items;
    }
    let mut filling = Filling {
        levels,
        descent,
        nulls: values.logical_nulls(),
        element_at: element_at(values),
        value: bytes_of(value, dtype)?,
        bytes: Spool::default(),
        offsets: dtype.width().is_none().then(|| vec![0]),
        len: 0,
    };
    (0..rows.len()).try_for_each(|row| {
        filling.add(0, row..row + 1).map_err(|error| in_row(error, first_row + row))
    })?;
    let array = match (filling.offsets, dtype.width()) {
        (Some(offsets), _) => {
            ArrayData::builder(DataType::LargeBinary).add_buffer(Buffer::from_vec(offsets))
        }
        (_, width) => ArrayData::builder(DataType::FixedSizeBinary(width.unwrap_or(1) as i32)),
    };
    let array =
        array.len(filling.len).add_buffer(filling.bytes.into_storage()?.into_bytes().into());
    Ok(make_array(array.build().map_err(malformed)?))
}

fn bytes_of(value: &str, dtype: DType) -> Result<Vec<u8>> {
    if matches!(dtype, DType::String | DType::Binary) {
        return Ok(value.into());
    }
    let number = number_of(value);
    let bits =
        Real::of(dtype).zip(number).and_then(|(real, number)| real.cast(number, CastMode::Exact));
    let bits = bits.ok_or_else(|| {
        error!(
            InvalidArgument,
            "it has a null, and {dtype} has no value {} to fill it with",
            Quoted(value)
        )
    })?;
    Ok(bits.to_le_bytes().into_iter().take(dtype.width().unwrap_or(0)).collect())
}

struct Filling<'r> {
    /// The nulls and the items of each level of lists.
    levels: Vec<(Option<NullBuffer>, RangeOf<'r>)>,
    descent: &'r Descent,
    nulls: Option<NullBuffer>,
    element_at: ElementAt<'r>,
    value: Vec<u8>,
    bytes: Spool,
    /// Only elements of variable length have offsets.
    offsets: Option<Vec<i64>>,
    len: usize,
}

impl Filling<'_> {
    fn add(&mut self, level: usize, items: Range<usize>) -> Result<()> {
        let is_null =
            |nulls: &Option<NullBuffer>, at| nulls.as_ref().is_some_and(|nulls| nulls.is_null(at));
        for at in items {
            match self.levels.get(level) {
                Some((nulls, range_of)) if !is_null(nulls, at) => {
                    let range = range_of(at);
                    let mut len = self.descent.lens.get(level).copied().flatten();
                    self.descent.one_length([range.len()], &mut len).map_err(|(error, _)| error)?;
                    self.add(level + 1, range)?;
                }
                None if !is_null(&self.nulls, at) => self.put(Some((self.element_at)(at)))?,
                _ => {
                    let mut lens = self.descent.lens.iter().skip(level);
                    let count =
                        lens.try_fold(1usize, |count, len| Some(count.saturating_mul((*len)?)));
                    let count = count
                        .ok_or_else(|| error!(Unsupported, "a null list has no length to fill"))?;
                    self.descent.limits.check_expansion(
                        0,
                        self.len.saturating_add(count).saturating_mul(self.value.len().max(1)),
                    )?;
                    (0..count).try_for_each(|_| self.put(None))?;
                }
            }
        }
        Ok(())
    }

    fn put(&mut self, element: Option<&[u8]>) -> Result<()> {
        let element = element.unwrap_or(&self.value);
        if let Some(offsets) = &mut self.offsets {
            push(offsets, offsets.last().unwrap_or(&0) + element.len() as i64)?;
        }
        self.len += 1;
        Ok(self.bytes.write_all(element)?)
    }
}
