//! One column chunk's bytes, as the `parquet` crate asks for them. The crate allocates what a page
//! header claims, and inflates gzip and Brotli without a bound, so each page is checked first.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::{damaged, thrift};
use crate::base::{Result, error, reserved_vec};
use crate::store::{Region, RegionReader};

/// Old writers put a whole string in a header's statistics.
const HEADER_BYTES: [usize; 2] = [256, 16 << 20];

#[derive(Default)]
struct PageHeader {
    is_dictionary: bool,
    inflated_len: i64,
    stored_len: i64,
    values: i64,
    /// In version 2 the levels come first, and are never compressed.
    levels_len: i64,
    is_left_uncompressed: bool,
}

impl PageHeader {
    fn parse(bytes: &[u8]) -> Result<(Self, usize)> {
        let mut header = Self::default();
        let len = thrift::walk(bytes, &mut |path, value| match path {
            [1] => header.is_dictionary = value == 2,
            [2] => header.inflated_len = value,
            [3] => header.stored_len = value,
            [5 | 7 | 8, 1] => header.values = header.values.max(value),
            [8, 5 | 6] => header.levels_len = header.levels_len.saturating_add(value),
            [8, 7] => header.is_left_uncompressed = value == 0,
            _ => {}
        });
        len.map(|len| (header, len))
    }
}

struct CheckedChunk {
    file: Region<'static>,
    compression: Compression,
    /// By where their bodies start.
    pages: HashMap<u64, PageHeader>,
}

pub(super) fn size(claimed: i64) -> Result<usize> {
    claimed.try_into().map_err(|_| error!(Malformed, "it states the size {claimed}"))
}

/// The pages must stay within what the footer says, which has been held against the limits.
pub(super) fn pages(
    file: &Region<'static>,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Result<Box<dyn PageReader>> {
    let mut position = size(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))?;
    let end = position
        + file
            .claim(position, size(chunk.compressed_size())?)
            .map_err(|_| error!(Malformed, "it lies past the end of the file"))?
            .len();
    let (mut pages, mut bytes_left, mut values_left) =
        (HashMap::new(), size(chunk.uncompressed_size())?, size(chunk.num_values())?);
    while position < end {
        let parse = |most: usize| {
            PageHeader::parse(file.claim(position, most.min(end - position))?.load()?.bytes())
        };
        let (header, len) = parse(HEADER_BYTES[0])
            .or_else(|_| parse(HEADER_BYTES[1]))
            .map_err(|error| error.within("a page header is damaged"))?;
        let too_much = || {
            error!(Malformed, "a page claims more than the footer gives its column")
                .at_byte(position)
        };
        bytes_left = bytes_left.checked_sub(size(header.inflated_len)?).ok_or_else(too_much)?;
        match header.is_dictionary {
            true => {
                (header.values <= header.inflated_len.max(1)).then_some(()).ok_or_else(too_much)?
            }
            false => {
                values_left = values_left.checked_sub(size(header.values)?).ok_or_else(too_much)?
            }
        }
        let body = position + len;
        position = body.saturating_add(size(header.stored_len)?);
        pages.insert(body as u64, header);
    }
    let checked = CheckedChunk { file: file.clone(), compression: chunk.compression(), pages };
    let pages = SerializedPageReader::new(checked.into(), chunk, rows, None).map_err(damaged)?;
    let described = chunk.column_descr();
    let levels = [described.max_rep_level(), described.max_def_level()]
        .iter()
        .filter(|most| **most > 0)
        .count();
    Ok(Box::new(CheckedPages { pages, levels }))
}

impl CheckedChunk {
    fn body(&self, start: u64, len: usize) -> Result<Bytes> {
        let header = self
            .pages
            .get(&start)
            .ok_or_else(|| error!(Malformed, "a page lies where no header puts it"))?;
        let (body, claimed) = (
            self.file.claim(start as usize, len)?.load()?.into_bytes(),
            size(header.inflated_len)?,
        );
        // The crate would abort if it got no memory.
        reserved_vec::<u8>(claimed)?;
        let compressed = body.get(size(header.levels_len)?..).unwrap_or_default();
        let inflating: Box<dyn Read> = match self.compression {
            _ if header.is_left_uncompressed || compressed.is_empty() => return Ok(body),
            Compression::GZIP(_) => Box::new(flate2::bufread::MultiGzDecoder::new(compressed)),
            Compression::BROTLI(_) => Box::new(brotli::Decompressor::new(compressed, 4096)),
            _ => return Ok(body),
        };
        match io::copy(&mut inflating.take(claimed as u64 + 1), &mut io::sink()) {
            Ok(len) if len <= claimed as u64 => Ok(body.clone()),
            _ => Err(error!(
                Malformed,
                "a page doesn't inflate to the {claimed} bytes that it claims"
            )),
        }
    }
}

impl Length for CheckedChunk {
    fn len(&self) -> u64 {
        self.file.len() as u64
    }
}

impl ChunkReader for CheckedChunk {
    type T = BufReader<RegionReader<'static>>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let mut reader = self.file.reader();
        io::Seek::seek(&mut reader, io::SeekFrom::Start(start))?;
        Ok(BufReader::with_capacity(HEADER_BYTES[0], reader))
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        self.body(start, len).map_err(|error| ParquetError::General(error.reason()))
    }
}

/// The delta encodings state a count of their own, which the crate allocates too.
struct CheckedPages {
    pages: SerializedPageReader<CheckedChunk>,
    /// The runs of levels before the values of a version 1 page.
    levels: usize,
}

impl CheckedPages {
    fn is_sound(&self, page: &Page) -> Option<()> {
        let mut values = match page {
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                buf.get(*def_levels_byte_len as usize..)?.get(*rep_levels_byte_len as usize..)?
            }
            _ => (0..self.levels).try_fold(page.buffer().as_ref(), |rest, _| {
                rest.split_first_chunk()
                    .and_then(|(len, rest)| rest.get(u32::from_le_bytes(*len) as usize..))
            })?,
        };
        let runs = if page.encoding() == Encoding::DELTA_BYTE_ARRAY { 2 } else { 1 };
        (0..runs).try_for_each(|_| skip_deltas(&mut values, page.num_values().into()))
    }
}

/// Passes over a run of at most `most` delta-packed integers.
fn skip_deltas(bytes: &mut &[u8], most: u64) -> Option<()> {
    const MAX_BLOCK: u64 = 1 << 16;
    let number = |bytes: &mut &[u8]| {
        let len = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        Some(
            bytes
                .split_off(..len)?
                .iter()
                .rfold(0u64, |value, byte| value << 7 | u64::from(byte & 0x7f)),
        )
    };
    let (block, parts, count, _first) =
        (number(bytes)?, number(bytes)?, number(bytes)?, number(bytes)?);
    (count <= most && block <= MAX_BLOCK && (1..=block).contains(&parts)).then_some(())?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        number(bytes)?;
        for width in bytes.split_off(..parts as usize)? {
            if left > 0 {
                // The last part's padding may be missing.
                *bytes = bytes
                    .get((block / parts * u64::from(*width) / 8) as usize..)
                    .unwrap_or_default();
                left = left.saturating_sub(block / parts);
            }
        }
    }
    Some(())
}

impl Iterator for CheckedPages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let deltas = [
            Encoding::DELTA_BINARY_PACKED,
            Encoding::DELTA_LENGTH_BYTE_ARRAY,
            Encoding::DELTA_BYTE_ARRAY,
        ];
        match self.pages.get_next_page()? {
            Some(page) if deltas.contains(&page.encoding()) && self.is_sound(&page).is_none() => {
                Err(ParquetError::General("a page's deltas are damaged".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> ParquetResult<bool> {
        self.pages.at_record_boundary()
    }
}
