//! Writes another table's columns as a stream or a file.

use arrow_schema::{DataType, Field};

use super::builder::{Builder, Built};
use super::write::{BATCH_BYTES, BatchHead, put_padding};
use super::{IpcWriter, compression};
use crate::base::{Compression, EncodeOptions, Limits, Result, WarningKind, error};
use crate::bridge::arrow::rewrite::{
    Dictionary, Feed, Items, Rewrite, Rewriter, View, Window, misfit,
};
use crate::bridge::arrow::types;
use crate::bridge::arrow::write::TableWriter;
use crate::codec::{Output, no_member};
use crate::tensor::Part;

pub(in crate::bridge::arrow) struct IpcRewriter<'r, const IS_FILE: bool> {
    rewrite: &'r Rewrite,
    compression: Option<Compression>,
    /// The dictionaries of each column. In a file each must serve all batches, so they are gathered before the first.
    dictionaries: Vec<Vec<Dictionary>>,
}

impl<'r, const IS_FILE: bool> Rewriter<'r> for IpcRewriter<'r, IS_FILE> {
    type Writer = IpcWriter<IS_FILE>;
    type Encoded = Vec<Built>;

    fn start(
        rewrite: &'r Rewrite,
        options: &'r EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<(Self, Self::Writer)> {
        out.warnings.add_about(WarningKind::ColumnTypeLeftOut, &rewrite.parquet_types);
        let schema =
            rewrite.schema(rewrite.columns.iter().map(|column| column.field.clone()).collect());
        let mut writer = IpcWriter::start(schema.into(), options, out)?;
        let mut rewriter =
            Self { rewrite, compression: writer.encoder().compression, dictionaries: Vec::new() };
        let mut ids = 0..;
        for (number, column) in rewrite.columns.iter().enumerate() {
            let (mut types, locate) = (Vec::new(), |error| rewrite.locate(number, error));
            find_dictionaries(&column.field, &mut types).map_err(locate)?;
            let mut own = Vec::from_iter(types.iter().map(|_| Dictionary::default()));
            if !own.is_empty() {
                rewrite.scan(number, &mut |chunk| {
                    let view = View::new(chunk);
                    gather(&column.field, Some(&view), &mut own.iter_mut(), &rewrite.limits)
                })?;
            }
            for (dictionary, [keys, values]) in own.iter().zip(types) {
                let arrays = rewriter.values_of(dictionary, keys, values).map_err(locate)?;
                let lens = rewriter.put(dictionary.len(), arrays.iter(), ids.next(), out)?;
                writer.note_dictionary(lens)?;
            }
            rewriter.dictionaries.push(own);
        }
        Ok((rewriter, writer))
    }

    fn batch_bytes(&self) -> u64 {
        BATCH_BYTES
    }

    fn encode(&self, column: usize, _: &Window, feed: Feed<'_>) -> Result<Vec<Built>> {
        let own = self.rewrite.columns.get(column).ok_or_else(no_member)?;
        let dictionaries = self.dictionaries.get(column).ok_or_else(no_member)?;
        let mut builder = Builder::new(&own.field, &mut dictionaries.iter(), self.rewrite.budget);
        let mut meter = self.rewrite.meter();
        feed(&mut |chunk| builder.add(&View::new(chunk), 0..chunk.len(), &mut meter))?;
        meter.settle()?;
        // The structs that it shares with the column before it are written with that one.
        self.finished(builder, own.shared_structs)
    }

    fn write(
        &self,
        writer: &mut Self::Writer,
        window: &Window,
        columns: Vec<Option<Vec<Built>>>,
        out: &mut Output<'_, '_>,
    ) -> Result<()> {
        writer.note(self.put(window.len, columns.iter().flatten().flatten(), None, out)?)
    }

    fn finish(&self, writer: Self::Writer, out: &mut Output<'_, '_>) -> Result<()> {
        writer.finish(out)
    }
}

impl<const IS_FILE: bool> IpcRewriter<'_, IS_FILE> {
    fn values_of(
        &self,
        dictionary: &Dictionary,
        keys: &DataType,
        values: &DataType,
    ) -> Result<Vec<Built>> {
        let key_bits = 8 * types::width(keys).unwrap_or(0) - usize::from(keys.is_signed_integer());
        if dictionary.len() as u128 > 1 << key_bits {
            return Err(error!(
                WouldLoseData,
                "its parts have {} categories together, too many for keys of {keys}",
                dictionary.len()
            ));
        }
        let (field, mut meter) = (Field::new("", values.clone(), true), self.rewrite.meter());
        let mut builder = Builder::new(&field, &mut std::iter::empty(), self.rewrite.budget);
        dictionary.values().try_for_each(|value| builder.add_value(value, &mut meter))?;
        self.finished(builder, 0)
    }

    /// The arrays as they are stored, but for the first `skipped`.
    fn finished(&self, builder: Builder<'_>, skipped: usize) -> Result<Vec<Built>> {
        let mut arrays = Vec::new();
        builder.finish(&mut arrays)?;
        arrays.drain(..skipped);
        if let Some(codec) = self.compression {
            for buffer in arrays.iter_mut().flat_map(|array| &mut array.buffers) {
                *buffer = compression::compress(buffer.len(), codec, self.rewrite.budget, |out| {
                    Ok(out.write_all(buffer.bytes())?)
                })?;
            }
        }
        Ok(arrays)
    }

    fn put<'b>(
        &self,
        rows: usize,
        arrays: impl Iterator<Item = &'b Built> + Clone,
        dictionary: Option<i64>,
        out: &mut Output<'_, '_>,
    ) -> Result<[usize; 2]> {
        let mut head = BatchHead::default();
        for array in arrays.clone() {
            head.add(array.len, array.nulls, array.buffers.iter().map(|buffer| buffer.len()));
            head.variadic_counts.extend(array.has_views.then_some(1));
        }
        let lens = head.put(rows, self.compression, dictionary, out)?;
        for buffer in arrays.flat_map(|array| &array.buffers) {
            out.put(Part::Ready(buffer.clone()))?;
            put_padding(buffer.len(), out)?;
        }
        Ok(lens)
    }
}

/// Adds the type of the keys and of the values, for each dictionary within a field.
fn find_dictionaries<'f>(field: &'f Field, all: &mut Vec<[&'f DataType; 2]>) -> Result<()> {
    if let DataType::Dictionary(keys, values) = field.data_type() {
        if values.is_nested() {
            return Err(error!(Unsupported, "a dictionary of {values} can't be written"));
        }
        all.push([keys, values]);
    }
    types::children(field.data_type())
        .into_iter()
        .try_for_each(|child| find_dictionaries(child, all))
}

/// Adds a chunk's categories to the field's dictionaries. Below an array of only nulls, there is no view.
fn gather(
    field: &Field,
    view: Option<&View<'_>>,
    dictionaries: &mut std::slice::IterMut<'_, Dictionary>,
    limits: &Limits,
) -> Result<()> {
    let items = view.map(|view| &view.items);
    if let DataType::Dictionary(_, value_type) = field.data_type() {
        let dictionary = dictionaries.next().ok_or_else(misfit)?;
        let (Some(view), Some(Items::Values(values))) = (view, items) else { return Ok(()) };
        dictionary.is_ordered = field.dict_is_ordered() == Some(true);
        if dictionary.add_categories(values, value_type, |len| limits.check_header(len))? {
            return Ok(());
        }
        return view.for_each_run(0..values.len(), |run, is_valid| {
            run.filter(|_| is_valid).try_for_each(|at| {
                dictionary.add(values.get(at, value_type)?);
                limits.check_header(dictionary.byte_len)
            })
        });
    }
    for (place, child) in types::children(field.data_type()).into_iter().enumerate() {
        let view = match items {
            Some(Items::Lists(view, _) | Items::Runs(view, _)) => Some(&**view),
            Some(Items::Fields(views)) => views.get(place),
            Some(Items::Union(_, members)) => members.get(place).map(|(_, view)| view),
            _ => None,
        };
        gather(child, view, dictionaries, limits)?;
    }
    Ok(())
}
