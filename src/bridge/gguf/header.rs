//! One file's keys and its list of tensors.

use byteorder::{ByteOrder, LittleEndian};

use super::types::stored_len;
use crate::base::{Limits, PerAxis, Result, error, push, stated_shape, to_usize};
use crate::bridge::repeated::{refuse_repeated, repeated};
use crate::codec::Input;
use crate::store::Region;
use crate::tensor::Metadata;

const DEFAULT_ALIGNMENT: u64 = 32;
/// About what a key or a tensor takes in memory, besides its text.
const ENTRY_BYTES: usize = 128;
const MAX_DEPTH: usize = 8;
const STRING: u64 = 8;
const ARRAY: u64 = 9;

pub(super) struct Info {
    pub name: String,
    pub shape: PerAxis<usize>,
    pub code: u32,
    pub offset: u64,
}

pub(super) struct Header<'a> {
    pub metadata: Metadata,
    /// The keys of the arrays.
    pub left_out: Vec<String>,
    pub tensors: Vec<Info>,
    pub data: Region<'a>,
}

impl<'a> Header<'a> {
    pub fn read(input: Input<'a>, limits: Limits) -> Result<Self> {
        let mut fields = Fields { input, limits, entries: 0 };
        if fields.number(4)?.to_le_bytes() != *b"GGUF\0\0\0\0" {
            return Err(error!(Malformed, "it doesn't start with GGUF"));
        }
        match fields.number(4)? {
            2 | 3 => {}
            version if version & 0xffff == 0 => {
                return Err(error!(Unsupported, "it is big-endian"));
            }
            version => return Err(error!(Unsupported, "it has version {version}, and not 2 or 3")),
        }
        let (tensor_count, key_count) = (fields.number(8)?, fields.number(8)?);
        let (mut metadata, mut left_out, mut tensors) = (Metadata::new(), Vec::new(), Vec::new());
        for _ in 0..key_count {
            let (key, kind) = (fields.name()?, fields.number(4)?);
            match fields.value(kind)? {
                Some(_) if metadata.contains_key(&key) => return Err(repeated(&key)),
                Some(value) => drop(metadata.insert(key, value)),
                None => push(&mut left_out, key)?,
            }
        }
        refuse_repeated(metadata.keys().chain(&left_out).map(String::as_str))?;
        for _ in 0..tensor_count {
            push(&mut tensors, fields.info()?)?;
        }
        let alignment = match metadata.get("general.alignment") {
            Some(stated) => stated.parse().ok().filter(|bytes: &u64| bytes.is_power_of_two()),
            None => Some(DEFAULT_ALIGNMENT),
        };
        let alignment =
            alignment.ok_or_else(|| error!(Malformed, "its alignment is no power of two"))?;
        let mut input = fields.input;
        input.skip_up_to(input.position().wrapping_neg() % alignment)?;
        let (start, data) = (input.position(), input.into_rest()?);
        if let Some(offset) = first_stray_byte(&tensors, data.len(), alignment) {
            let error = error!(Malformed, "it has bytes that belong to no tensor");
            return Err(error.at_byte(start + offset));
        }
        Ok(Self { metadata, left_out, tensors, data })
    }
}

/// The tensors must fill the data, but for the padding that aligns each.
fn first_stray_byte(tensors: &[Info], data_len: u64, alignment: u64) -> Option<u64> {
    let mut by_offset = Vec::from_iter(tensors);
    by_offset.sort_by_key(|info| info.offset);
    let mut end = 0u64;
    for info in by_offset {
        if info.offset > end && end < data_len {
            return Some(end);
        }
        // Nothing tells where a tensor of an unknown type ends. It is refused when it is opened.
        let own_end = info.offset.checked_add(stored_len(info.code, &info.shape)?)?;
        end = end.max(own_end.checked_next_multiple_of(alignment)?);
    }
    (end < data_len).then_some(end)
}

struct Fields<'a> {
    input: Input<'a>,
    limits: Limits,
    entries: usize,
}

impl Fields<'_> {
    /// Refuses a header that would be too large with this many more bytes.
    fn check(&self, more: u64) -> Result<()> {
        self.limits.check_header(to_usize(self.input.position().saturating_add(more)))
    }

    fn number(&mut self, width: usize) -> Result<u64> {
        let number = LittleEndian::read_uint(self.input.peek_exact(width)?, width);
        self.input.skip(width).map(|()| number)
    }

    /// The bytes of a value that are to come.
    fn len(&mut self, width: u64) -> Result<usize> {
        let len = self.number(8)?.saturating_mul(width);
        self.check(len).map(|()| to_usize(len))
    }

    /// It is none unless it is UTF-8.
    fn text(&mut self) -> Result<Option<String>> {
        let len = self.len(1)?;
        let text = str::from_utf8(self.input.peek_exact(len)?).ok().map(String::from);
        self.input.skip(len).map(|()| text)
    }

    fn name(&mut self) -> Result<String> {
        self.entries += 1;
        self.limits.check_tensor_list(self.entries.saturating_mul(ENTRY_BYTES))?;
        let position = self.input.position();
        self.text()?.ok_or_else(|| error!(Malformed, "a name is not UTF-8").at_byte(position))
    }

    fn width(&self, kind: u64) -> Result<usize> {
        match kind {
            0 | 1 | 7 => Ok(1),
            2 | 3 => Ok(2),
            4..=6 => Ok(4),
            10..=12 => Ok(8),
            _ => Err(error!(Malformed, "a value has the unknown type {kind}")
                .at_byte(self.input.position())),
        }
    }

    /// A value as text, unless it is an array.
    fn value(&mut self, kind: u64) -> Result<Option<String>> {
        let (width, bits) = match kind {
            STRING => return self.text(),
            ARRAY => return self.skip_array(0).map(|()| None),
            _ => self.width(kind).and_then(|width| Ok((width, self.number(width)?)))?,
        };
        let unused = 64 - 8 * width;
        Ok(Some(match kind {
            1 | 3 | 5 | 11 => ((bits << unused) as i64 >> unused).to_string(),
            6 => format!("{:?}", f32::from_bits(bits as u32)),
            7 => (bits != 0).to_string(),
            12 => format!("{:?}", f64::from_bits(bits)),
            _ => bits.to_string(),
        }))
    }

    fn skip_array(&mut self, depth: usize) -> Result<()> {
        match self.number(4)? {
            ARRAY if depth == MAX_DEPTH => {
                Err(error!(LimitExceeded, "arrays lie more than {MAX_DEPTH} levels deep"))
            }
            ARRAY => (0..self.number(8)?).try_for_each(|_| self.skip_array(depth + 1)),
            STRING => (0..self.len(1)?).try_for_each(|_| self.skip_values(1)),
            kind => self.skip_values(self.width(kind)?),
        }
    }

    fn skip_values(&mut self, width: usize) -> Result<()> {
        let len = self.len(width as u64)?;
        self.input.skip(len)
    }

    fn info(&mut self) -> Result<Info> {
        let (name, rank) = (self.name()?, to_usize(self.number(4)?));
        Limits::new().check_rank(rank)?;
        let sizes = (0..rank).map(|_| self.number(8)).collect::<Result<Vec<_>>>()?;
        let shape = stated_shape(sizes.into_iter().rev())?;
        Ok(Info { name, shape, code: self.number(4)? as u32, offset: self.number(8)? })
    }
}
