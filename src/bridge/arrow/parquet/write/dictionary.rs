//! A plain column of integers, bools or strings, such as ids or labels. The crate gives it a
//! dictionary where that pays, and the statistics by which a query passes over row groups.

use std::sync::{Arc, mpsc};

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriterImpl};
use parquet::data_type::{BoolType, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{ChunkWriter, Page};
use super::refused;
use super::values::PageValues;
use crate::base::{Result, zeroed_vec};
use crate::lazy::Cursor;

const STEP_VALUES: usize = 8 << 10;
const STEP_BYTES: usize = 1 << 20;

pub(super) fn write(
    values: &mut PageValues<'_>,
    cursor: &mut dyn Cursor,
    column: &ColumnDescPtr,
    chunk: &mut ChunkWriter<'_>,
) -> Result<()> {
    let mut writer = DictionaryWriter { values, cursor, column, chunk };
    let closed = match column.physical_type() {
        Type::INT32 => writer.write::<Int32Type>(|plain, _| plain.get_i32_le()),
        Type::INT64 => writer.write::<Int64Type>(|plain, _| plain.get_i64_le()),
        Type::BOOLEAN => writer.write::<BoolType>(|plain, at| {
            plain.get(at / 8).is_some_and(|bits| bits >> (at % 8) & 1 == 1)
        }),
        _ => writer.write::<ByteArrayType>(|plain, _| {
            let len = plain.get_u32_le() as usize;
            // A value that shared its step would keep all of that alive in the dictionary.
            plain.split_to(len).to_vec().into()
        }),
    }?;
    let statistics =
        closed.metadata.statistics().filter(|own| own.min_is_exact() && own.max_is_exact());
    chunk.chunk.range =
        statistics.and_then(|own| Some([own.min_bytes_opt()?.into(), own.max_bytes_opt()?.into()]));
    Ok(())
}

struct DictionaryWriter<'s, 'w, 'a> {
    values: &'s mut PageValues<'a>,
    cursor: &'s mut dyn Cursor,
    column: &'s ColumnDescPtr,
    chunk: &'s mut ChunkWriter<'w>,
}

impl DictionaryWriter<'_, '_, '_> {
    /// `take` gives the value of this number from the plain bytes of a step.
    fn write<T: DataType>(
        &mut self,
        take: impl Fn(&mut Bytes, usize) -> T::T,
    ) -> Result<ColumnCloseResult> {
        let (sender, pages) = mpsc::channel();
        let properties =
            WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk).build();
        let mut writer = ColumnWriterImpl::<T>::new(
            Arc::clone(self.column),
            properties.into(),
            Box::new(Collector(sender)),
        );
        while self.values.len() > 0 {
            let count =
                self.values.fitting(0, self.values.len().min(STEP_VALUES), STEP_BYTES).max(1);
            let mut plain = zeroed_vec(self.values.byte_len(count))?;
            self.values.take_plain(count, self.cursor, &mut plain)?;
            let mut plain = Bytes::from(plain);
            writer
                .write_batch(&Vec::from_iter((0..count).map(|at| take(&mut plain, at))), None, None)
                .map_err(refused)?;
            pages.try_iter().try_for_each(|page| self.chunk.push(page))?;
        }
        let closed = writer.close().map_err(refused)?;
        pages.try_iter().try_for_each(|page| self.chunk.push(page)).map(|()| closed)
    }
}

/// Takes the crate's pages, which it has not compressed.
struct Collector(mpsc::Sender<Page>);

impl PageWriter for Collector {
    fn write_page(&mut self, page: CompressedPage) -> ParquetResult<PageWriteSpec> {
        let (own, count) = (page.compressed_page(), page.num_values() as usize);
        let is_dictionary = own.is_dictionary_page();
        let encoding = if is_dictionary { Encoding::PLAIN } else { own.encoding() };
        // The receiver outlives the crate's writer.
        let _ = self.0.send(Page { is_dictionary, count, encoding, body: own.buffer().clone() });
        Ok(PageWriteSpec {
            page_type: page.page_type(),
            num_values: page.num_values(),
            ..PageWriteSpec::new()
        })
    }

    fn close(&mut self) -> ParquetResult<()> {
        Ok(())
    }
}
