//! The pages of one column chunk: checked, verified and inflated.

use std::io::Read;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::schema::types::ColumnDescPtr;

use super::super::codec::PageCodec;
use super::super::thrift::{self, ThriftItem};
use super::super::{
    DATA_PAGE, DATA_PAGE_V2, DICTIONARY_PAGE, ENCODINGS, INDEX_PAGE, level_bits, start_packed_run,
};
use super::footer::Chunk;
use super::levels::Levels;
use super::{deltas, size};
use crate::base::{Error, ErrorKind, Limits, Result, check_cancelled, error, locked, to_usize};
use crate::store::{Budget, Region};

/// A header is short, unless an old writer has put a whole string in its statistics.
const HEADER_BYTES: [u64; 3] = [256, 64 << 10, 16 << 20];
/// A usual page is smaller, and takes heap without asking the budget.
const LARGE_PAGE_BYTES: usize = 2 << 20;
const RLE: i64 = 3;
const BIT_PACKED: i64 = 4;

#[derive(Default)]
pub(super) struct PageHeader {
    kind: i64,
    inflated_len: usize,
    stored_len: usize,
    checksum: Option<u32>,
    pub values: u32,
    encoding: i64,
    /// Of the repetition levels and the definition levels, in version 1.
    level_encodings: [i64; 2],
    /// Of the same in version 2, where they come first and are never compressed.
    level_lens: [usize; 2],
    is_left_uncompressed: bool,
}

impl PageHeader {
    /// It also gives the bytes that the header takes.
    pub fn parse(bytes: &[u8]) -> Result<(Self, usize)> {
        let mut header = Self::default();
        let len = thrift::walk(bytes, &mut |path, item| {
            let ThriftItem::Integer(value) = item else { return Ok(()) };
            match path {
                [1] => header.kind = value,
                [2] => header.inflated_len = size(value)?,
                [3] => header.stored_len = size(value)?,
                [4] => header.checksum = Some(value as u32),
                [5 | 7 | 8, 1] => header.values = size(value)?,
                [5 | 7, 2] | [8, 4] => header.encoding = value,
                [5, 4] => header.level_encodings[0] = value,
                [5, 3] => header.level_encodings[1] = value,
                [8, 6] => header.level_lens[0] = size(value)?,
                [8, 5] => header.level_lens[1] = size(value)?,
                [8, 7] => header.is_left_uncompressed = value == 0,
                _ => {}
            }
            Ok(())
        });
        len.map(|len| (header, len))
    }
}

/// A page of either version, in its parts.
pub(super) struct PageParts {
    pub is_dictionary: bool,
    /// The number of values, in which nulls and empty lists count too.
    pub count: u32,
    /// The repetition levels and the definition levels, in runs.
    pub levels: [Bytes; 2],
    pub encoding: Encoding,
    pub values: Bytes,
}

pub(super) struct Pages {
    rest: Region<'static>,
    pub column: ColumnDescPtr,
    codec: PageCodec,
    /// The pages must stay within what the footer says, which has been held against the limits.
    bytes_left: usize,
    values_left: usize,
    is_first: bool,
    /// The chunk's stored bytes, and those of the strings that have been written out from shared prefixes.
    stored_len: usize,
    string_bytes: usize,
    limits: Limits,
    budget: Budget,
}

impl Pages {
    pub fn new(
        file: &Region<'static>,
        chunk: &Chunk,
        column: ColumnDescPtr,
        limits: Limits,
        budget: Budget,
    ) -> Result<Self> {
        let rest = file.slice(chunk.start, chunk.stored_len);
        let rest = rest.map_err(|_| error!(Malformed, "it lies past the end of the file"))?;
        let (mut bytes_left, mut unseen) = (chunk.inflated_len, rest.clone());
        while chunk.inflated_len == 0
            && let Some((header, _)) = take_page(&mut unseen)?
        {
            bytes_left = bytes_left.saturating_add(header.inflated_len);
        }
        Ok(Self {
            rest,
            column,
            codec: chunk.codec,
            bytes_left,
            values_left: chunk.values,
            is_first: true,
            stored_len: to_usize(chunk.stored_len),
            string_bytes: 0,
            limits,
            budget,
        })
    }

    /// The inflated bytes of the pages that are still to come.
    pub fn bytes_left(&self) -> usize {
        self.bytes_left
    }

    pub fn next_page(&mut self) -> Result<Option<PageParts>> {
        while let Some((header, body)) = take_page(&mut self.rest)? {
            match header.kind {
                INDEX_PAGE => continue,
                DICTIONARY_PAGE if !self.is_first => {
                    return Err(error!(Malformed, "a dictionary follows other pages"));
                }
                DATA_PAGE | DATA_PAGE_V2 | DICTIONARY_PAGE => self.is_first = false,
                other => return Err(error!(Unsupported, "a page has the unknown type {other}")),
            }
            self.count(&header)?;
            let page = self.split(&header, body.hold()?.into_bytes())?;
            let count_strings = |more: usize| {
                self.string_bytes = self.string_bytes.saturating_add(more);
                self.limits.check_inflation(self.stored_len, self.string_bytes)
            };
            return deltas::checked(page, &self.column, count_strings, self.budget).map(Some);
        }
        if self.values_left > 0 {
            return Err(error!(Malformed, "its pages have fewer values than the footer says"));
        }
        Ok(None)
    }

    /// The most values that one row has, and the most bytes that one takes as lists of values of this size.
    pub fn longest_row(mut self, value_bytes: usize) -> Result<(usize, usize)> {
        let depth = self.column.max_rep_level();
        let (mut most_values, mut most_bytes, mut values, mut bytes) = (0, 0, 0usize, 0usize);
        while let Some(page) = self.next_page()? {
            let count = if page.is_dictionary { 0 } else { page.count as usize };
            let [repetitions, _] = page.levels;
            let mut levels = Levels::new(repetitions, level_bits(depth), count);
            while !levels.is_empty() {
                let run = levels.peek();
                let (level, mut count) =
                    run.ok_or_else(|| error!(Malformed, "levels are damaged"))?;
                levels.advance(count);
                if level == 0 {
                    (values, bytes, count) = (0, 0, 1);
                }
                // A value starts a list at each depth below its level, and each of those has an offset.
                let offsets = (depth as usize).saturating_sub(level) * size_of::<i64>();
                values = values.saturating_add(count);
                bytes = bytes.saturating_add(count.saturating_mul(value_bytes + offsets));
                (most_values, most_bytes) = (most_values.max(values), most_bytes.max(bytes));
            }
        }
        Ok((most_values, most_bytes))
    }

    fn count(&mut self, header: &PageHeader) -> Result<()> {
        let too_much = || error!(Malformed, "a page states more than the footer gives its column");
        let values = header.values as usize;
        self.bytes_left = self.bytes_left.checked_sub(header.inflated_len).ok_or_else(too_much)?;
        if header.kind != DICTIONARY_PAGE {
            self.values_left = self.values_left.checked_sub(values).ok_or_else(too_much)?;
        } else if values > header.inflated_len.max(1) {
            return Err(too_much());
        }
        Ok(())
    }

    fn split(&self, header: &PageHeader, mut body: Bytes) -> Result<PageParts> {
        if header.checksum.is_some_and(|expected| expected != crc32fast::hash(&body)) {
            return Err(error!(Malformed, "a page fails its checksum, so the file is damaged"));
        }
        let mut levels =
            [take(&mut body, header.level_lens[0])?, take(&mut body, header.level_lens[1])?];
        if self.codec != PageCodec::NONE && !header.is_left_uncompressed {
            let len = header.inflated_len.saturating_sub(levels.iter().map(Bytes::len).sum());
            if !self.codec.can_inflate(body.len(), len) {
                return Err(error!(Malformed, "a page of {} bytes can't have {len}", body.len()));
            }
            self.limits.check_inflation(body.len(), len)?;
            let budget = if len > LARGE_PAGE_BYTES { self.budget } else { Budget::Heap };
            body = budget.filled(len, |plain| self.codec.inflate(&body, plain))?.into_bytes();
        }
        let most = [self.column.max_rep_level(), self.column.max_def_level()];
        for ((own, most), encoding) in levels.iter_mut().zip(most).zip(header.level_encodings) {
            if header.kind == DATA_PAGE && most > 0 {
                *own = take_levels(&mut body, encoding, level_bits(most), header.values as usize)?;
            }
        }
        let encoding = ENCODINGS.iter().find(|(number, _)| *number == header.encoding);
        let (_, encoding) = *encoding.ok_or_else(|| {
            error!(Unsupported, "the encoding {} is not supported", header.encoding)
        })?;
        Ok(PageParts {
            is_dictionary: header.kind == DICTIONARY_PAGE,
            count: header.values,
            levels,
            encoding,
            values: body,
        })
    }

    /// The crate turns an error into text, so the error itself is left in `failure`.
    pub fn for_crate(self, failure: &Failure) -> Box<dyn PageReader> {
        let (mut pages, failure) = (self, failure.clone());
        Box::new(PageSource::new(move || {
            let budget = pages.budget;
            let most = [pages.column.max_rep_level(), pages.column.max_def_level()];
            let page = pages
                .next_page()
                .and_then(|page| page.map(|page| page.joined(most, budget)).transpose());
            page.map_err(|error| failure.keep(error))
        }))
    }
}

/// Takes the next page's header and its stored body.
fn take_page(rest: &mut Region<'static>) -> Result<Option<(PageHeader, Region<'static>)>> {
    if rest.len() == 0 {
        return Ok(None);
    }
    check_cancelled()?;
    let parse = |most: u64| PageHeader::parse(rest.slice(0, most.min(rest.len()))?.load()?.bytes());
    let is_cut = |error: &Error| error.kind() == ErrorKind::Malformed;
    let parsed =
        HEADER_BYTES.into_iter().map(parse).find(|parsed| !parsed.as_ref().is_err_and(is_cut));
    let (header, len) =
        parsed.unwrap_or_else(|| Err(error!(Malformed, "a page header is damaged")))?;
    let body = rest
        .slice(len, header.stored_len)
        .map_err(|_| error!(Malformed, "a page passes the end of its column"))?;
    let end = len as u64 + body.len();
    *rest = rest.slice(end, rest.len() - end)?;
    Ok(Some((header, body)))
}

fn take(body: &mut Bytes, len: usize) -> Result<Bytes> {
    if len > body.len() {
        return Err(error!(Malformed, "a page is shorter than its levels"));
    }
    Ok(body.split_to(len))
}

/// Takes the levels of a version 1 page, and gives them as runs.
fn take_levels(body: &mut Bytes, encoding: i64, bits: usize, count: usize) -> Result<Bytes> {
    if encoding == RLE {
        let len = bytes::Buf::get_u32_le(&mut take(body, size_of::<u32>())?);
        return take(body, len as usize);
    } else if encoding != BIT_PACKED {
        return Err(error!(Unsupported, "the encoding {encoding} of levels is not supported"));
    }
    // The older encoding is one packed run without a header, whose bits go from the highest.
    let (packed, mut run) = (take(body, (count * bits).div_ceil(8))?, Vec::new());
    start_packed_run(count, &mut run);
    let start = run.len();
    run.resize(start + count.div_ceil(8) * bits, 0);
    for bit in 0..count * bits {
        let is_set = packed.get(bit / 8).is_some_and(|byte| byte << (bit % 8) & 0x80 != 0);
        let place = bit / bits * bits + (bits - 1 - bit % bits);
        if let Some(byte) = run.get_mut(start + place / 8) {
            *byte |= u8::from(is_set) << (place % 8);
        }
    }
    Ok(run.into())
}

impl PageParts {
    /// A version 1 page, for a column with these greatest levels. Its rows may go on in the next.
    pub fn joined(self, max_levels: [i16; 2], budget: Budget) -> Result<Page> {
        let Self { is_dictionary, count: num_values, levels, encoding, values } = self;
        if is_dictionary {
            return Ok(Page::DictionaryPage {
                buf: values,
                num_values,
                encoding,
                is_sorted: false,
            });
        }
        let mut head = Vec::new();
        for (levels, _) in levels.iter().zip(max_levels).filter(|(_, most)| *most > 0) {
            head.extend((levels.len() as u32).to_le_bytes().iter().chain(levels.iter()));
        }
        let buf = if head.is_empty() {
            values
        } else {
            let budget = if values.len() > LARGE_PAGE_BYTES { budget } else { Budget::Heap };
            let join =
                |all: &mut [u8]| Ok(head.as_slice().chain(values.as_ref()).read_exact(all)?);
            budget.filled(head.len() + values.len(), join)?.into_bytes()
        };
        let (rep_level_encoding, def_level_encoding) = (Encoding::RLE, Encoding::RLE);
        Ok(Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })
    }
}

/// The error that has stopped one of the crate's readers.
#[derive(Clone, Default)]
pub(super) struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    fn keep(&self, error: Error) -> ParquetError {
        let text = ParquetError::General(error.reason());
        *locked(&self.0) = Some(error);
        text
    }

    pub fn take(&self) -> Option<Error> {
        locked(&self.0).take()
    }
}

/// Pages from a function, as the crate's readers take them.
pub(super) struct PageSource<F> {
    next: F,
    peeked: Option<Page>,
}

impl<F: FnMut() -> ParquetResult<Option<Page>> + Send> PageSource<F> {
    pub fn new(next: F) -> Self {
        Self { next, peeked: None }
    }
}

impl<F: FnMut() -> ParquetResult<Option<Page>> + Send> Iterator for PageSource<F> {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl<F: FnMut() -> ParquetResult<Option<Page>> + Send> PageReader for PageSource<F> {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.peeked.take().map_or_else(&mut self.next, |page| Ok(Some(page)))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.peeked = self.get_next_page()?;
        Ok(self.peeked.as_ref().map(|page| PageMetadata {
            num_rows: None,
            num_levels: page.is_data_page().then(|| page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}
