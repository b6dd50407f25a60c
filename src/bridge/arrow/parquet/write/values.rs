//! The values of one leaf of a batch, which are taken in order, in one of Parquet's encodings.

use std::io::Write;
use std::ops::Range;

use arrow_schema::DataType;
use parquet::basic::Encoding;

use super::super::{start_packed_run, transpose};
use crate::base::{Result, Storage, error, resize};
use crate::bridge::arrow::write::{Buffer, last_that, offset_at};
use crate::lazy::Cursor;

const LENGTH_BYTES: usize = size_of::<u32>();

pub(super) struct PageValues<'a> {
    /// The positions of those that are left.
    left: Range<usize>,
    form: Form<'a>,
    narrow: Vec<u8>,
}

enum Form<'a> {
    /// Elements of this width that are stored as they are.
    Elements(usize),
    /// Integers of 8 or 16 bits, which are stored in 32.
    Widened(DataType),
    /// The same, of this width, as indexes into a dictionary that has every value. So they stay as they are.
    Indexes(usize),
    /// Floats of this width, with the first bytes of all, then the second ones, and so on.
    Split(usize),
    Bits,
    /// The sizes of shapes, each an i32.
    Sizes(Storage<'a>),
    Variable {
        offsets: Storage<'a>,
        bytes: Storage<'a>,
    },
}

impl<'a> PageValues<'a> {
    pub fn new(
        data_type: &DataType,
        len: usize,
        offsets: Option<Buffer<'a>>,
        values: Option<Buffer<'a>>,
    ) -> Result<Self> {
        let (left, form) = match (offsets, values) {
            (_, Some(Buffer::Elements(elements, ..4))) if data_type.is_integer() => {
                (elements, Form::Widened(data_type.clone()))
            }
            (_, Some(Buffer::Elements(elements, width))) => (elements, Form::Elements(width)),
            (_, Some(Buffer::Bits(elements))) => (elements, Form::Bits),
            (None, Some(Buffer::Computed(sizes))) => (0..len, Form::Sizes(sizes.into_storage()?)),
            (Some(Buffer::Computed(offsets)), Some(Buffer::Computed(bytes))) => (
                0..len,
                Form::Variable { offsets: offsets.into_storage()?, bytes: bytes.into_storage()? },
            ),
            _ => return Err(error!(Malformed, "an array lacks its buffers")),
        };
        Ok(Self { left, form, narrow: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.left.len()
    }

    pub fn encoding(&self) -> Encoding {
        match self.form {
            Form::Indexes(_) => Encoding::RLE_DICTIONARY,
            Form::Split(_) => Encoding::BYTE_STREAM_SPLIT,
            _ => Encoding::PLAIN,
        }
    }

    /// Puts like bytes together, so that a codec finds how little the exponents vary.
    pub fn split_bytes(&mut self) {
        if let Form::Elements(width) = self.form {
            self.form = Form::Split(width);
        }
    }

    /// Changes to indexes and gives their plain dictionary, if the values are short and many enough for it.
    pub fn use_dictionary(&mut self) -> Option<Vec<i32>> {
        let (width, entry): (usize, fn(usize) -> i32) = match self.form {
            Form::Widened(DataType::Int8) => (1, |index| (index as i8).into()),
            Form::Widened(DataType::UInt8) => (1, |index| index as i32),
            Form::Widened(DataType::Int16) => (2, |index| (index as i16).into()),
            Form::Widened(_) => (2, |index| index as i32),
            _ => return None,
        };
        let entries = Some(1 << (8 * width)).filter(|entries| self.len() >= 16 * entries)?;
        self.form = Form::Indexes(width);
        Some((0..entries).map(entry).collect())
    }

    /// The bytes of the longest value of variable length.
    pub fn longest(&self) -> usize {
        let Form::Variable { offsets, .. } = &self.form else { return 0 };
        self.left
            .clone()
            .map(|at| offset_at(offsets, at + 1) - offset_at(offsets, at))
            .max()
            .unwrap_or(0)
    }

    /// The bytes of the next `count` values.
    pub fn byte_len(&self, count: usize) -> usize {
        match &self.form {
            Form::Elements(width) | Form::Split(width) => count * width,
            // The width in bits, and one packed run of whole groups after its header.
            Form::Indexes(width) => {
                let header_bits = (count.div_ceil(8) << 1 | 1).ilog2() as usize + 1;
                1 + header_bits.div_ceil(7) + count.next_multiple_of(8) * width
            }
            Form::Widened(_) | Form::Sizes(_) => count * size_of::<i32>(),
            Form::Bits => count.div_ceil(8),
            Form::Variable { offsets, .. } => {
                offset_at(offsets, self.left.start + count) - offset_at(offsets, self.left.start)
                    + count * LENGTH_BYTES
            }
        }
    }

    /// How many more than the next `before` values, up to `most`, keep all within these bytes.
    pub fn fitting(&self, before: usize, most: usize, bytes: usize) -> usize {
        if self.byte_len(before + most) <= bytes {
            return most;
        }
        last_that(|more| self.byte_len(before + more) <= bytes, 0, most)
    }

    /// Moves the next `count` values to `plain`, which has their [`byte_len`](Self::byte_len).
    pub fn take_plain(
        &mut self,
        count: usize,
        cursor: &mut dyn Cursor,
        mut plain: &mut [u8],
    ) -> Result<()> {
        let run = self.left.start..self.left.start + count;
        self.left.start = run.end;
        if let Form::Widened(_) | Form::Bits = &self.form {
            let is_two = matches!(self.form, Form::Widened(DataType::Int16 | DataType::UInt16));
            resize(&mut self.narrow, count << usize::from(is_two))?;
            cursor.copy(run.clone(), &mut self.narrow)?;
        }
        match &self.form {
            Form::Elements(_) => cursor.copy(run, plain)?,
            Form::Split(width) => {
                resize(&mut self.narrow, count * width)?;
                cursor.copy(run, &mut self.narrow)?;
                transpose(&self.narrow, [count, *width], plain)?;
            }
            Form::Indexes(width) => {
                let mut head = vec![8 * *width as u8];
                start_packed_run(count, &mut head);
                plain.write_all(&head)?;
                let (indexes, padding) = plain.split_at_mut(count * width);
                cursor.copy(run, indexes)?;
                padding.fill(0);
            }
            Form::Widened(DataType::Int8) => {
                widen(&self.narrow, plain, |bytes| i8::from_le_bytes(bytes).into())
            }
            Form::Widened(DataType::UInt8) => {
                widen(&self.narrow, plain, |bytes| u8::from_le_bytes(bytes).into())
            }
            Form::Widened(DataType::Int16) => {
                widen(&self.narrow, plain, |bytes| i16::from_le_bytes(bytes).into())
            }
            Form::Widened(_) => {
                widen(&self.narrow, plain, |bytes| u16::from_le_bytes(bytes).into())
            }
            Form::Bits => plain
                .iter_mut()
                .zip(self.narrow.chunks(8))
                .for_each(|(bits, eight)| *bits = Buffer::packed(eight)),
            Form::Sizes(sizes) => plain.write_all(
                sizes.clone().slice(run.start * size_of::<i32>(), plain.len())?.bytes(),
            )?,
            Form::Variable { offsets, bytes } => {
                for at in run {
                    let value = bytes
                        .bytes()
                        .get(offset_at(offsets, at)..offset_at(offsets, at + 1))
                        .unwrap_or_default();
                    plain.write_all(&(value.len() as u32).to_le_bytes())?;
                    plain.write_all(value)?;
                }
            }
        }
        Ok(())
    }
}

fn widen<const WIDTH: usize>(narrow: &[u8], plain: &mut [u8], value: impl Fn([u8; WIDTH]) -> i32) {
    for (wide, narrow) in plain.as_chunks_mut().0.iter_mut().zip(narrow.as_chunks().0) {
        *wide = value(*narrow).to_le_bytes();
    }
}
