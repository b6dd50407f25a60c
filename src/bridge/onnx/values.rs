//! The elements of a `TensorProto`, in whichever field holds them.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::fields::{DELIMITED, FIXED32, FIXED64, Field, MAX_VARINT_LEN, ProtoFields, VARINT};
use super::proto::{self, data_field_name};
use crate::base::{Layout, Result, error, leb128, to_usize};
use crate::bridge::packed;
use crate::codec::Reading;
use crate::dtype::DType;
use crate::lazy::{BLOCK_BYTES, Cursor, LazyTensor, Source, in_sequence};
use crate::store::Region;
use crate::tensor::Entry;
use crate::tensor::elements::{Elements, ElementsBuilder, RawElement};

/// `field` is the one that has any values. They are counted first, so that a message of another
/// kind is found to be damaged, and not too large.
pub(super) fn tensor<'a>(
    message: &Region<'a>,
    field: Option<usize>,
    mut entry: Entry,
    reading: &mut Reading,
) -> Result<LazyTensor<'a>> {
    if entry.dtype.mask().is_some() {
        // Raw data has the packed bytes, and so has int32_data, one in each entry.
        let bytes = Entry::new(DType::U8, [packed::packed_len(&entry)][..].into())?;
        let bytes = tensor(message, field, bytes, reading)
            .map_err(|error| error.within(format_args!("the packed {}", entry.dtype)))?;
        return packed::unpacked(entry, bytes, reading);
    }
    let (dtype, typed) = (entry.dtype, typed_field(entry.dtype));
    let number = field.unwrap_or(typed);
    if number != typed && (number != proto::RAW_DATA || dtype.width().is_none()) {
        let field = data_field_name(number).unwrap_or_default();
        return Err(error!(Malformed, "{dtype} values don't belong in {field}"));
    }
    let survey = FieldSurvey::of(message, number)?;
    let (shape, elements, need) =
        (entry.shape(), entry.layout.element_count(), entry.layout.byte_len());
    if holds_bytes(number) {
        let have = survey.bytes;
        if have != need {
            return Err(error!(Malformed, "{dtype} {shape:?} takes {need} bytes, not {have}"));
        } else if survey.pieces <= 1 {
            return LazyTensor::stored(entry, message.slice(survey.last.start, have)?);
        }
    } else if survey.values != elements {
        let values = survey.values;
        return Err(error!(
            Malformed,
            "the shape {shape:?} has {elements} elements, but there are {values} values"
        ));
    }
    if number == proto::STRING_DATA {
        reading.options.limits.check_tensor(survey.bytes)?;
        entry.dtype = if survey.has_binary { DType::Binary } else { dtype };
    }
    reading.expansion.add(to_usize(message.len()), need)?;
    let values = Values {
        message: message.clone(),
        number,
        dtype: entry.dtype,
        layout: entry.layout.clone(),
    };
    Ok(LazyTensor::computed(entry, values))
}

/// Where a dtype's values are if they are not raw.
fn typed_field(dtype: DType) -> usize {
    match dtype {
        DType::F32 | DType::Complex64 => proto::FLOAT_DATA,
        DType::F64 | DType::Complex128 => proto::DOUBLE_DATA,
        DType::I64 => proto::INT64_DATA,
        DType::U32 | DType::U64 => proto::UINT64_DATA,
        DType::String | DType::Binary => proto::STRING_DATA,
        _ => proto::INT32_DATA,
    }
}

/// Whether the field's bytes already are little-endian elements.
fn holds_bytes(number: usize) -> bool {
    matches!(number, proto::RAW_DATA | proto::FLOAT_DATA | proto::DOUBLE_DATA)
}

#[derive(Default)]
struct FieldSurvey {
    pieces: usize,
    bytes: usize,
    last: Range<usize>,
    /// Strings or varints.
    values: usize,
    has_binary: bool,
}

impl FieldSurvey {
    fn of(message: &Region<'_>, number: usize) -> Result<Self> {
        let (mut fields, mut survey) = (ProtoFields::of(message)?, Self::default());
        while let Some(field) = fields.next_of(number)? {
            check_type(&field)?;
            (survey.pieces, survey.bytes) = (survey.pieces + 1, survey.bytes + field.value.len());
            if number == proto::STRING_DATA {
                survey.values += 1;
                survey.has_binary |= match field.value.len() {
                    ..=BLOCK_BYTES => str::from_utf8(fields.bytes(field.value.clone())?).is_err(),
                    len => str::from_utf8(message.slice(field.value.start, len)?.hold()?.bytes())
                        .is_err(),
                };
            } else if !holds_bytes(number) {
                let mut is_cut_off = false;
                for start in field.value.clone().step_by(BLOCK_BYTES) {
                    let bytes = fields.bytes(start..field.value.end.min(start + BLOCK_BYTES))?;
                    survey.values += bytes.iter().filter(|byte| **byte < 0x80).count();
                    is_cut_off = bytes.last().is_some_and(|byte| *byte >= 0x80);
                }
                if is_cut_off {
                    return Err(
                        error!(Malformed, "the last varint is cut off").at_byte(field.value.end)
                    );
                }
            }
            survey.last = field.value;
        }
        Ok(survey)
    }
}

fn check_type(field: &Field) -> Result<()> {
    let (unit, unpacked) = match field.number {
        proto::FLOAT_DATA => (4, FIXED32),
        proto::DOUBLE_DATA => (8, FIXED64),
        proto::RAW_DATA | proto::STRING_DATA => (1, DELIMITED),
        _ => (1, VARINT),
    };
    if [DELIMITED, unpacked].contains(&field.wire_type) && field.value.len().is_multiple_of(unit) {
        return Ok(());
    }
    let name = data_field_name(field.number).unwrap_or_default();
    Err(error!(Malformed, "{name} has the wrong protobuf type or length")
        .at_byte(field.value.start))
}

/// Elements that are spread over fields, or are varints.
struct Values<'a> {
    message: Region<'a>,
    number: usize,
    dtype: DType,
    layout: Layout,
}

impl Source for Values<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Ok(in_sequence(self.layout.width(), move || {
            let mut walk = ValueWalk {
                values: self,
                fields: ProtoFields::of(&self.message)?,
                rest: 0..0,
                done: 0,
                long_string: None,
            };
            Ok(
                move || {
                    if self.number == proto::STRING_DATA { walk.strings() } else { walk.numbers() }
                },
            )
        }))
    }
}

struct ValueWalk<'v, 'a> {
    values: &'v Values<'a>,
    fields: ProtoFields<'a>,
    /// What is left of the present field.
    rest: Range<usize>,
    done: usize,
    /// A string that is too long to share a block, and is due next.
    long_string: Option<Range<usize>>,
}

impl<'a> ValueWalk<'_, 'a> {
    fn strings(&mut self) -> Result<Elements<'a>> {
        let (mut builder, mut is_empty) = (ElementsBuilder::new(false), true);
        while builder.byte_len() < BLOCK_BYTES
            && self.long_string.is_none()
            && let Some(field) = self.fields.next_of(proto::STRING_DATA)?
        {
            if field.value.len() > BLOCK_BYTES {
                self.long_string = Some(field.value);
            } else {
                builder.push(RawElement::untagged(self.fields.bytes(field.value)?))?;
                is_empty = false;
            }
        }
        if let Some(range) = self.long_string.take_if(|_| is_empty) {
            let bytes = self.values.message.slice(range.start, range.len())?.hold()?;
            return Elements::single(bytes, self.values.dtype);
        }
        Ok(Elements::Variable(Arc::new(builder.finish())))
    }

    fn numbers(&mut self) -> Result<Elements<'static>> {
        let mut out = Vec::new();
        while out.len() < BLOCK_BYTES {
            if self.rest.is_empty() {
                let Some(field) = self.fields.next_of(self.values.number)? else { break };
                self.rest = field.value;
            } else if holds_bytes(self.values.number) {
                let len = self.rest.len().min(BLOCK_BYTES - out.len());
                out.extend_from_slice(self.fields.bytes(self.rest.start..self.rest.start + len)?);
                self.rest.start += len;
            } else {
                self.integers(&mut out)?;
            }
        }
        Elements::fixed(self.values.dtype, out.into())
    }

    fn integers(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let Values { number, dtype, layout, .. } = self.values;
        let (width, range) = (layout.width(), typed_range(*dtype, layout.width()));
        let window = self.rest.start..self.rest.end.min(self.rest.start + BLOCK_BYTES / 8);
        let mut bytes = self.fields.bytes(window.clone())?;
        while let Some((bits, len)) = leb128::read(bytes) {
            let value = match (*number, u32::try_from(bits)) {
                (proto::UINT64_DATA, _) => i128::from(bits),
                // A negative int32 may come without its sign extended.
                (proto::INT32_DATA, Ok(bits)) => i128::from(bits as i32),
                _ => i128::from(bits as i64),
            };
            if !range.contains(&value) {
                let error = error!(Malformed, "{value} is out of range for {dtype}");
                return Err(error.at_element(layout.index_of(self.done)));
            }
            out.extend(value.to_le_bytes().into_iter().take(width));
            (bytes, self.done) = (bytes.split_at(len).1, self.done + 1);
        }
        self.rest.start = window.end - bytes.len();
        if bytes.len() >= MAX_VARINT_LEN || self.rest.start == window.start {
            return Err(error!(Malformed, "the varint is too long").at_byte(self.rest.start));
        }
        Ok(())
    }
}

/// Floats of 8 and 16 bits are stored as their bits, unsigned.
fn typed_range(dtype: DType, width: usize) -> RangeInclusive<i128> {
    let values = 1i128 << (8 * width);
    match dtype {
        DType::Bool => 0..=1,
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => -values / 2..=values / 2 - 1,
        _ => 0..=values - 1,
    }
}
