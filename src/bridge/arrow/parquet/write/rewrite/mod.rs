//! Writes another table's columns as Parquet. A chunk of Parquet that nothing changes is copied as it is stored.

mod copy;
mod leaf;
mod plain;
mod shred;

use std::any::Any;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

use self::copy::{Copier, StoredChunks};
use self::leaf::{EncodedLeaf, LeafWriter};
use self::shred::Shredder;
use super::super::codec::PageCodec;
use super::super::read::{Column, RowGroups};
use super::super::{MAGIC, schema_of};
use super::footer::{FooterWriter, ListedChunk};
use super::{adapted, default_compression, refused, row_group_bytes, stored_schema};
use crate::base::{Compression, EncodeOptions, Remedy, Result, WarningKind, error};
use crate::bridge::arrow::read::Holder;
use crate::bridge::arrow::rewrite::{Feed, Rewrite, Rewriter, View, Window};
use crate::bridge::arrow::{types, without_panic};
use crate::codec::{Output, no_member};

pub(in crate::bridge::arrow) struct ParquetRewriter<'r> {
    rewrite: &'r Rewrite,
    compression: Option<Compression>,
    columns: Vec<OutputColumn>,
    arrow: Schema,
    stores_arrow: bool,
}

struct OutputColumn {
    /// The types of the values that it is given.
    field: Field,
    leaves: Vec<ColumnDescPtr>,
    /// Whether it is unchanged, and has the type that all parts of the input store it in.
    is_physical: bool,
}

pub(in crate::bridge::arrow) struct GroupWriter {
    footer: FooterWriter,
    position: u64,
    copier: Copier,
}

impl<'r> Rewriter<'r> for ParquetRewriter<'r> {
    type Writer = GroupWriter;
    type Encoded = Vec<EncodedLeaf>;

    fn start(
        rewrite: &'r Rewrite,
        options: &'r EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<(Self, GroupWriter)> {
        let (mut columns, mut types, mut fields, mut stores_arrow) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for (number, column) in rewrite.columns.iter().enumerate() {
            let stored = common_column(rewrite, number).filter(|_| !column.is_changed());
            let (field, stored_type) = match &stored {
                Some(stored) => {
                    fields.push(column.field.clone());
                    (stored.physical_field(), named_as(stored.stored_type(), &column.field)?)
                }
                None => {
                    let lost = rewrite.parquet_types.iter().filter(|name| **name == column.name);
                    out.warnings.add_about(WarningKind::ColumnTypeLeftOut, lost);
                    let field = fitted(&column.field);
                    let as_stored = types::map_leaves(&field, &mut with_finer_unit);
                    let converted = converted(&as_stored);
                    fields.push(as_stored);
                    (field, converted.map_err(|error| rewrite.locate(number, error))?)
                }
            };
            // An input without an Arrow schema gets none unless it needs one, which would hide types such as UUID from readers.
            let had_none = source(rewrite, number, 0).is_some_and(|(file, holder)| {
                file.file.column(holder.column).is_ok_and(|own| !own.has_hint)
            });
            stores_arrow |= !had_none || (stored.is_none() && needs_arrow(&column.field));
            types.push(stored_type);
            columns.push(OutputColumn { field, leaves: Vec::new(), is_physical: stored.is_some() });
        }
        let counts = Vec::from_iter(types.iter().map(|own| leaf_count(own)));
        let schema =
            schema_of(rewrite.nested(types, &only_child, &with_children)).map_err(refused)?;
        let mut leaves = schema.columns().iter().cloned();
        for (column, count) in columns.iter_mut().zip(counts) {
            column.leaves = leaves.by_ref().take(count).collect();
        }

        out.write_all(MAGIC)?;
        let (footer, position) = (FooterWriter::new(schema.clone()), MAGIC.len() as u64);
        let (arrow, compression) = (rewrite.schema(fields), options.compression);
        Ok((
            Self { rewrite, compression, columns, arrow, stores_arrow },
            GroupWriter { footer, position, copier: Copier::default() },
        ))
    }

    fn batch_bytes(&self) -> u64 {
        row_group_bytes(self.columns.len())
    }

    fn keeps_batches(&self) -> bool {
        (0..self.columns.len()).any(|column| source(self.rewrite, column, 0).is_some())
    }

    fn is_physical(&self, column: usize) -> bool {
        self.columns.get(column).is_some_and(|own| own.is_physical)
    }

    fn copies(&self, column: usize, rows: &Range<usize>) -> bool {
        let has_codec = |stored: &StoredChunks| {
            self.compression
                .is_none_or(|asked| stored.codecs().all(|own| own == PageCodec::of(asked)))
        };
        self.is_physical(column)
            && self
                .stored(column, rows.start)
                .is_ok_and(|own| own.is_some_and(|own| own.rows == *rows && has_codec(&own)))
    }

    fn encode(&self, number: usize, window: &Window, feed: Feed<'_>) -> Result<Vec<EncodedLeaf>> {
        let column = self.columns.get(number).ok_or_else(no_member)?;
        let old = self.stored(number, window.rows.start)?.and_then(|stored| stored.codecs().next());
        let splits_floats = self.compression == Some(Compression::Zstd);
        let is_ordered = self.rewrite.columns.get(number).is_some_and(|own| has_order(&own.field));
        let mut leaves = column.leaves.iter();
        let mut shredder = Shredder::new(&column.field, self.rewrite.meter(), &mut |data_type| {
            let leaf = leaves.next().ok_or_else(no_member)?;
            let codec = self.compression.map(PageCodec::of).or(old.map(PageCodec::or_nearest));
            let codec = codec.unwrap_or(PageCodec::of(default_compression(leaf.physical_type())));
            let mut writer = LeafWriter::new(leaf, data_type, codec, splits_floats, self.rewrite)?;
            writer.dictionary.is_ordered = is_ordered;
            Ok(writer)
        })?;
        feed(&mut |chunk| shredder.add(&View::new(chunk), chunk.len()))?;
        shredder.finish()
    }

    fn write(
        &self,
        writer: &mut GroupWriter,
        window: &Window,
        columns: Vec<Option<Vec<EncodedLeaf>>>,
        out: &mut Output<'_, '_>,
    ) -> Result<()> {
        let mut listed = Vec::new();
        for (number, (encoded, column)) in columns.into_iter().zip(&self.columns).enumerate() {
            let Some(encoded) = encoded else {
                let stored = self.stored(number, window.rows.start)?.ok_or_else(no_member)?;
                let copied = writer.copier.copy(
                    &stored,
                    &column.leaves,
                    &mut writer.position,
                    self.rewrite,
                    out,
                );
                listed.extend(copied.map_err(|error| {
                    if error.is_failed_work() { error } else { self.rewrite.locate(number, error) }
                })?);
                continue;
            };
            for (EncodedLeaf { mut chunk, dictionary, pages }, leaf) in
                encoded.into_iter().zip(&column.leaves)
            {
                chunk.start = writer.position;
                writer.position += chunk.stored_len;
                out.write_all(&dictionary).and_then(|()| out.write_all(pages.bytes()))?;
                listed.push(ListedChunk::of(&chunk, leaf));
            }
        }
        writer.footer.add_row_group(window.len, &listed)
    }

    fn finish(&self, writer: GroupWriter, out: &mut Output<'_, '_>) -> Result<()> {
        writer.footer.write(&self.arrow, self.stores_arrow, out)
    }
}

impl ParquetRewriter<'_> {
    /// The chunks that have this row of a column, if it comes from Parquet.
    fn stored(&self, column: usize, row: usize) -> Result<Option<StoredChunks>> {
        source(self.rewrite, column, row)
            .map(|(groups, holder)| StoredChunks::around(row, &groups.file, &holder))
            .transpose()
    }
}

/// The file that stores this row of a column, if that is Parquet.
fn source(rewrite: &Rewrite, column: usize, row: usize) -> Option<(Arc<RowGroups>, Holder)> {
    let holder = rewrite.holder(column, row)?;
    let file: Arc<dyn Any + Send + Sync> = Arc::clone(&holder.file) as _;
    Some((file.downcast().ok()?, holder))
}

/// The column, if it has one type in all parts and those are Parquet.
fn common_column(rewrite: &Rewrite, column: usize) -> Option<Column> {
    let (groups, holder) = source(rewrite, column, 0)?;
    let (first, mut row) = (groups.file.column(holder.column).ok()?, holder.rows.end);
    while row < rewrite.input_rows() {
        let (groups, holder) = source(rewrite, column, row)?;
        let own = groups.file.column(holder.column).ok()?;
        if own.stored_type() != first.stored_type()
            || own.flat.alone.data_type() != first.flat.alone.data_type()
        {
            return None;
        }
        row = holder.rows.end;
    }
    Some(first.clone())
}

/// The stored type with the names of this field, and of the one field that each of its structs has.
fn named_as(stored: &Type, field: &Field) -> Result<TypePtr> {
    if let (Type::GroupType { basic_info, fields }, DataType::Struct(children)) =
        (stored, field.data_type())
        && let ([only], [child]) = (&fields[..], &children[..])
    {
        let (basic_info, fields) = (basic_info.clone(), vec![named_as(only, child)?]);
        return renamed(&Type::GroupType { basic_info, fields }, field.name());
    }
    renamed(stored, field.name())
}

/// The field with the nulls that Parquet's readers need it to allow.
fn fitted(field: &Field) -> Field {
    let field = adapted(field);
    let data_type = types::map_children(field.data_type(), fitted);
    let is_nullable = field.is_nullable() || data_type.is_null();
    field.with_data_type(data_type).with_nullable(is_nullable)
}

/// Parquet has no unit of seconds, and other readers would take a count of them for plain integers.
fn with_finer_unit(leaf: &Field) -> Field {
    let finer = |data_type: &DataType| match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            Some(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => Some(DataType::Time32(TimeUnit::Millisecond)),
        _ => None,
    };
    let data_type = finer(types::value_type(leaf.data_type()));
    data_type.map_or_else(|| leaf.clone(), |finer| leaf.clone().with_data_type(finer))
}

fn converted(field: &Field) -> Result<TypePtr> {
    fn lacking(data_type: &DataType) -> Option<&DataType> {
        use DataType::*;
        match data_type {
            Union(..) | RunEndEncoded(..) | Interval(_) => Some(data_type),
            Dictionary(_, values) if values.is_nested() || lacking(values).is_some() => {
                Some(data_type)
            }
            _ => {
                types::children(data_type).into_iter().find_map(|child| lacking(child.data_type()))
            }
        }
    }
    if let Some(data_type) = lacking(field.data_type()) {
        let error = error!(WouldLoseData, "parquet has no place for the type {data_type}");
        return Err(error.with_remedy(Remedy::Select));
    }
    let schema = without_panic(|| stored_schema(&Schema::new(vec![field.clone()])))?;
    schema.root_schema().get_fields().first().cloned().ok_or_else(no_member)
}

fn has_order(field: &Field) -> bool {
    types::any_field(field, |own| own.dict_is_ordered() == Some(true))
}

/// Whether the field says more than Parquet's own schema can.
fn needs_arrow(field: &Field) -> bool {
    types::any_field(field, |own| {
        own.metadata().keys().any(|key| key != "PARQUET:field_id")
            || matches!(own.data_type(), DataType::FixedSizeList(..))
    })
}

fn renamed(stored: &Type, name: &str) -> Result<TypePtr> {
    if stored.name() == name {
        return Ok(Arc::new(stored.clone()));
    }
    let info = stored.get_basic_info();
    let (id, logical, converted) =
        (info.has_id().then(|| info.id()), info.logical_type_ref().cloned(), info.converted_type());
    let built = match stored {
        Type::GroupType { fields, .. } => {
            // An old form of lists is told by the name of its group.
            let is_told_by_name =
                fields.iter().any(|child| child.name() == format!("{}_tuple", stored.name()));
            let child = |own: &TypePtr| {
                if is_told_by_name { renamed(own, "array") } else { Ok(Arc::clone(own)) }
            };
            let group = Type::group_type_builder(name)
                .with_fields(fields.iter().map(child).collect::<Result<_>>()?);
            group
                .with_repetition(info.repetition())
                .with_logical_type(logical)
                .with_converted_type(converted)
                .with_id(id)
                .build()
        }
        &Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            let leaf = Type::primitive_type_builder(name, physical_type)
                .with_length(type_length)
                .with_scale(scale)
                .with_precision(precision);
            leaf.with_repetition(info.repetition())
                .with_logical_type(logical)
                .with_converted_type(converted)
                .with_id(id)
                .build()
        }
    };
    built.map(Arc::new).map_err(refused)
}

fn leaf_count(stored: &Type) -> usize {
    if stored.is_primitive() {
        1
    } else {
        stored.get_fields().iter().map(|child| leaf_count(child)).sum()
    }
}

fn only_child(group: &TypePtr) -> TypePtr {
    Arc::clone(group.is_group().then(|| group.get_fields().first()).flatten().unwrap_or(group))
}

fn with_children(group: &TypePtr, fields: Vec<TypePtr>) -> TypePtr {
    Arc::new(Type::GroupType { basic_info: group.get_basic_info().clone(), fields })
}
