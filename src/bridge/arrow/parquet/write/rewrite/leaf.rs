//! The pages of one leaf of one row group, from levels and values as they come.

use std::ops::Range;

use arrow_schema::DataType;
use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescriptor;

use super::super::super::codec::PageCodec;
use super::super::super::{start_packed_run, transpose};
use super::super::chunk::{Page, PageEncoder, WrittenChunk};
use super::super::levels::LevelWriter;
use super::plain::{Bounds, Conversion, Room};
use super::shred::Repetitions;
use crate::base::{Limits, Result, Storage, reserve};
use crate::bridge::arrow::rewrite::{Dictionary, Meter, Rewrite, Values};
use crate::bridge::arrow::types;
use crate::bridge::arrow::write::Buffer;
use crate::store::Spool;

/// A page ends with the first row after this many bytes or levels, and within a row at twice as many.
const PAGE_SIZE: usize = 1 << 20;
const STEP_BYTES: usize = 64 << 10;
/// Values that fill a larger dictionary repeat too seldom for it.
const MAX_DICTIONARY_BYTES: usize = 1 << 20;

pub(in crate::bridge::arrow) struct EncodedLeaf {
    pub chunk: WrittenChunk,
    /// The dictionary's page goes before the others, but is known only after them.
    pub dictionary: Vec<u8>,
    pub pages: Storage<'static>,
}

/// How the next values are encoded.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// Floats with the first bytes of all, then the second ones, and so on.
    Split,
    /// By a dictionary, for as long as that stays small.
    Indexes,
    /// By a dictionary of any size, whose order readers take for that of the categories.
    Categories,
    /// Integers of one byte, each its own index in a dictionary that has them all.
    OwnIndexes,
}

pub(super) struct LeafWriter<'r> {
    /// The highest repetition level and definition level.
    pub max_levels: [u8; 2],
    data_type: DataType,
    stored_type: Type,
    conversion: Conversion,
    form: Form,
    pub dictionary: Dictionary,
    bounds: Option<Bounds>,
    limits: &'r Limits,
    /// The present page: its levels, their number, and its values in one of two ways.
    levels: [LevelWriter; 2],
    count: usize,
    plain: Vec<u8>,
    indexes: Vec<u32>,
    pages: PageEncoder<Spool>,
}

impl<'r> LeafWriter<'r> {
    pub fn new(
        leaf: &ColumnDescriptor,
        data_type: &DataType,
        codec: PageCodec,
        splits_floats: bool,
        rewrite: &'r Rewrite,
    ) -> Result<Self> {
        let (values, is_flat) = (types::value_type(data_type), leaf.max_rep_level() == 0);
        let form = match leaf.physical_type() {
            Type::BYTE_ARRAY if values != data_type => Form::Categories,
            Type::BYTE_ARRAY => Form::Indexes,
            Type::INT32 | Type::INT64 if is_flat => Form::Indexes,
            Type::INT32 if types::width(values) == Some(1) => Form::OwnIndexes,
            Type::FLOAT | Type::DOUBLE if splits_floats => Form::Split,
            _ => Form::Plain,
        };
        let (conversion, mut dictionary) = (Conversion::of(values, leaf), Dictionary::default());
        for byte in (0..=u8::MAX).filter(|_| form == Form::OwnIndexes) {
            dictionary.add(conversion.apply(&[byte], &mut Room::default())?);
        }
        let max_levels = [leaf.max_rep_level() as u8, leaf.max_def_level() as u8];
        Ok(Self {
            max_levels,
            data_type: values.clone(),
            stored_type: leaf.physical_type(),
            conversion,
            form,
            dictionary,
            bounds: Bounds::of(leaf),
            limits: &rewrite.limits,
            levels: max_levels.map(LevelWriter::new),
            count: 0,
            plain: Vec::new(),
            indexes: Vec::new(),
            pages: PageEncoder::new(codec, rewrite.budget.spool()),
        })
    }

    /// Adds nulls or empty lists of this definition level.
    pub fn add_absent(
        &mut self,
        [mut first, rest]: Repetitions,
        defined: u8,
        mut count: usize,
    ) -> Result<()> {
        self.pages.chunk.nulls += count as u64;
        while count > 0 {
            let step = count.min(STEP_BYTES);
            self.add_levels([first, rest], defined, step)?;
            (first, count) = (rest, count - step);
        }
        Ok(())
    }

    pub fn add_values(
        &mut self,
        values: &Values<'_>,
        [mut first, rest]: Repetitions,
        mut items: Range<usize>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        if self.form == Form::Categories {
            self.dictionary
                .add_categories(values, &self.data_type, |len| self.limits.check_header(len))?;
        }
        let (width, [_, defined]) = (types::width(&self.data_type), self.max_levels);
        let most = width.map_or(1, |width| (STEP_BYTES / width.max(1)).max(1));
        while !items.is_empty() {
            let step = items.start..items.end.min(items.start + most);
            self.add_levels([first, rest], defined, step.len())?;
            match width
                .and_then(|width| values.run(&step, width))
                .filter(|_| self.takes_whole_runs())
            {
                Some(bytes) => {
                    meter.add(bytes.len())?;
                    extend(&mut self.plain, bytes)?;
                }
                None => {
                    for at in step.clone() {
                        self.add_value(values.get(at, &self.data_type)?, meter)?;
                    }
                }
            }
            (first, items.start) = (rest, step.end);
        }
        Ok(())
    }

    /// Whether values go to the page as they are, so that none needs to be looked at.
    fn takes_whole_runs(&self) -> bool {
        let is_plain =
            matches!(self.form, Form::Plain | Form::Split) && self.conversion == Conversion::None;
        self.bounds.is_none() && (is_plain || self.form == Form::OwnIndexes)
    }

    fn add_value(&mut self, value: &[u8], meter: &mut Meter<'_>) -> Result<()> {
        meter.add(value.len().max(1))?;
        let mut room = Room::default();
        let stored = self.conversion.apply(value, &mut room)?;
        if let Some(bounds) = &mut self.bounds {
            bounds.add(stored);
        }
        match self.form {
            Form::Indexes => {
                self.indexes.push(self.dictionary.add(stored));
                Ok(())
            }
            Form::Categories => {
                self.indexes.push(self.dictionary.add(stored));
                self.limits.check_header(self.dictionary.byte_len)
            }
            Form::OwnIndexes => extend(&mut self.plain, value),
            Form::Plain | Form::Split => put_plain(stored, self.stored_type, &mut self.plain),
        }
    }

    /// Levels are added before their values, so this is also where a full page is ended.
    fn add_levels(&mut self, [first, rest]: Repetitions, defined: u8, count: usize) -> Result<()> {
        let size = self.count.max(self.plain.len() + size_of_val(self.indexes.as_slice()));
        let is_overgrown =
            self.form == Form::Indexes && self.dictionary.byte_len > MAX_DICTIONARY_BYTES;
        if size >= 2 * PAGE_SIZE || (first == 0 && size >= PAGE_SIZE) || is_overgrown {
            self.flush()?;
            self.form = if is_overgrown { Form::Plain } else { self.form };
        }
        let [repetitions, definitions] = &mut self.levels;
        repetitions.push(first, 1);
        if count > 1 {
            repetitions.push(rest, count - 1);
        }
        definitions.push(defined, count);
        self.count += count;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        if count == 0 {
            return Ok(());
        }
        let mut body = self.pages.body(0)?;
        self.levels.iter_mut().for_each(|levels| levels.drain_to(&mut body));
        reserve(&mut body, self.plain.len() + size_of_val(self.indexes.as_slice()) + 64)?;
        let encoding = match self.form {
            Form::Indexes | Form::Categories if self.dictionary.len() > 0 => {
                put_indexes(&self.indexes, self.dictionary.len(), &mut body);
                Encoding::RLE_DICTIONARY
            }
            Form::OwnIndexes => {
                start_indexes(8, self.plain.len(), &mut body);
                body.extend_from_slice(&self.plain);
                body.resize(body.len() + self.plain.len().wrapping_neg() % 8, 0);
                Encoding::RLE_DICTIONARY
            }
            Form::Split if !self.plain.is_empty() => {
                let (start, width) = (body.len(), types::width(&self.data_type).unwrap_or(1));
                body.resize(start + self.plain.len(), 0);
                transpose(
                    &self.plain,
                    [self.plain.len() / width, width],
                    body.split_at_mut(start).1,
                )?;
                Encoding::BYTE_STREAM_SPLIT
            }
            _ if self.stored_type == Type::BOOLEAN => {
                body.extend(self.plain.chunks(8).map(Buffer::packed));
                Encoding::PLAIN
            }
            _ => {
                body.extend_from_slice(&self.plain);
                Encoding::PLAIN
            }
        };
        self.plain.clear();
        self.indexes.clear();
        self.pages.push(Page { is_dictionary: false, count, encoding, body: body.into() })
    }

    pub fn finish(mut self) -> Result<EncodedLeaf> {
        self.flush()?;
        let (mut chunk, pages, _) = self.pages.finish()?;
        let mut first = PageEncoder::new(chunk.codec, Vec::new());
        if self.dictionary.len() > 0 {
            let mut body = Vec::new();
            self.dictionary
                .values()
                .try_for_each(|value| put_plain(value, self.stored_type, &mut body))?;
            first.push(Page {
                is_dictionary: true,
                count: self.dictionary.len(),
                encoding: Encoding::PLAIN,
                body: body.into(),
            })?;
        }
        let (before, dictionary, _) = first.finish()?;
        chunk.put_after(&before);
        chunk.range = self.bounds.and_then(Bounds::into_range);
        Ok(EncodedLeaf { chunk, dictionary, pages: pages.into_storage()? })
    }
}

fn extend(all: &mut Vec<u8>, more: &[u8]) -> Result<()> {
    reserve(all, more.len()).map(|()| all.extend_from_slice(more))
}

/// A bool is packed only when its page is whole.
fn put_plain(value: &[u8], stored_type: Type, out: &mut Vec<u8>) -> Result<()> {
    match stored_type {
        Type::BYTE_ARRAY => {
            extend(out, &(value.len() as u32).to_le_bytes()).and_then(|()| extend(out, value))
        }
        Type::BOOLEAN => extend(out, &[u8::from(value != [0])]),
        _ => extend(out, value),
    }
}

fn start_indexes(bits: u32, count: usize, out: &mut Vec<u8>) {
    out.push(bits as u8);
    if count > 0 {
        start_packed_run(count, out);
    }
}

/// One packed run of whole groups of eight.
fn put_indexes(indexes: &[u32], entries: usize, out: &mut Vec<u8>) {
    let bits = entries.next_power_of_two().ilog2().max(1);
    start_indexes(bits, indexes.len(), out);
    let (mut word, mut filled) = (0u64, 0);
    for index in indexes.iter().chain(std::iter::repeat_n(&0, indexes.len().wrapping_neg() % 8)) {
        (word, filled) = (word | u64::from(*index) << filled, filled + bits);
        while filled >= 8 {
            out.push(word as u8);
            (word, filled) = (word >> 8, filled - 8);
        }
    }
}
