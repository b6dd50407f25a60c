//! Encodes a column whose rows are long runs of floats, all of one length. The `parquet` crate works
//! out two levels for each value, which takes most of its time; here a row's levels are two runs.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use byteorder::{LittleEndian, WriteBytesExt};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

const PAGE_BYTES: usize = 1 << 20;
/// The levels of shorter rows are smaller as the crate packs them.
const MIN_ROW_CELLS: usize = 64;

pub(super) struct FloatRows {
    column: ColumnDescPtr,
    compression: Compression,
    row_cells: usize,
    row_bytes: usize,
    /// The pages of one row group. The next reuses their memory.
    pages: Vec<u8>,
    described: Option<ColumnCloseResult>,
}

impl FloatRows {
    /// None for any other column, and for the codecs that are slow anyway.
    pub fn new(
        data_type: &DataType,
        column: ColumnDescPtr,
        compression: Compression,
    ) -> Option<Self> {
        let DataType::FixedSizeList(item, size) = data_type else { return None };
        let row_cells = usize::try_from(*size).ok().filter(|cells| *cells >= MIN_ROW_CELLS)?;
        let row_bytes = row_cells.checked_mul(item.data_type().primitive_width()?)?;
        let is_quick = matches!(compression, Compression::UNCOMPRESSED | Compression::SNAPPY);
        let (pages, described) = (Vec::new(), None);
        let rows = Self { column, compression, row_cells, row_bytes, pages, described };
        (is_quick && item.data_type().is_floating()).then_some(rows)
    }

    pub fn encode(&mut self, array: &ArrayRef) -> Result<()> {
        let values = array.as_fixed_size_list().values().to_data();
        let cells =
            values.buffers().first().and_then(|all| all.get(..array.len() * self.row_bytes));
        let cells = cells.ok_or_else(|| ParquetError::General("the rows lack cells".into()))?;
        let mut pages = std::mem::take(&mut self.pages);
        pages.clear();
        // Growing by doubling would leave as much again behind in the heap. The rest is for levels.
        pages.reserve(cells.len() + cells.len() / 16);
        let (mut sink, mut index) = (TrackedWrite::new(pages), OffsetIndexBuilder::new());
        let (mut writer, mut plain_len) = (SerializedPageWriter::new(&mut sink), 0);
        for cells in cells.chunks((PAGE_BYTES / self.row_bytes).max(1) * self.row_bytes) {
            let written = writer.write_page(self.page(cells)?)?;
            index.append_row_count((cells.len() / self.row_bytes) as i64);
            index
                .append_offset_and_size(written.offset as i64, written.compressed_size.try_into()?);
            plain_len += written.uncompressed_size;
        }
        self.pages = sink.into_inner()?;

        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.compression)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(values.len() as i64)
            .set_data_page_offset(0)
            .set_total_compressed_size(self.pages.len() as i64)
            .set_total_uncompressed_size(plain_len as i64);
        self.described = Some(ColumnCloseResult {
            bytes_written: self.pages.len() as u64,
            rows_written: array.len() as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(index.build()),
        });
        Ok(())
    }

    pub fn append(
        &mut self,
        group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    ) -> Result<()> {
        let Some(described) = self.described.take() else { return Ok(()) };
        let pages = Bytes::from(std::mem::take(&mut self.pages));
        group.append_column(&pages, described)?;
        self.pages = pages.into();
        Ok(())
    }

    /// A version 1 page of whole rows: repetition levels, definition levels and plain values.
    fn page(&self, cells: &[u8]) -> Result<CompressedPage> {
        let rows = cells.len() / self.row_bytes;
        let count = rows * self.row_cells;
        let repetitions = [run(1, 0), run(self.row_cells - 1, 1)].concat().repeat(rows);
        let definitions = run(count, self.column.max_def_level() as u8);
        let mut body = Vec::new();
        for levels in [repetitions, definitions] {
            body.write_u32::<LittleEndian>(levels.len() as u32)?;
            body.extend(levels);
        }
        body.extend_from_slice(cells);
        let plain_len = body.len();
        if self.compression == Compression::SNAPPY {
            body = snap::raw::Encoder::new().compress_vec(&body)?;
        }
        let page = Page::DataPage {
            buf: body.into(),
            num_values: count as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok(CompressedPage::new(page, plain_len))
    }
}

/// Twice the count, seven bits a byte, and then the level.
fn run(count: usize, level: u8) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), 2 * count as u64);
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.extend([rest as u8, level]);
    bytes
}
