//! Between a stored schema and arrow-rs's fields.
//!
//! A type that no tensor can have becomes `Null`, with its name under the key [`UNSUPPORTED`]. So
//! such a column is in nobody's way, even if arrow-rs has no type for it.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, UnionWIPOffset, Vector, WIPOffset};

use super::fb;
use crate::base::{Result, WarningKind, Warnings, error};
use crate::bridge::arrow::{UNSUPPORTED, types};
use crate::bridge::flatbuffers::arrow_type::type_name;

type Entries<'s> = Vector<'s, ForwardsUOffset<fb::KeyValue<'s>>>;

/// The numbers of the members of Arrow's `Type` union that we need no parameters of.
pub(super) mod code {
    pub const NULL: u8 = 1;
    pub const BINARY: u8 = 4;
    pub const UTF8: u8 = 5;
    pub const BOOL: u8 = 6;
    pub const LIST: u8 = 12;
    pub const STRUCT: u8 = 13;
    pub const LARGE_BINARY: u8 = 19;
    pub const LARGE_UTF8: u8 = 20;
    pub const LARGE_LIST: u8 = 21;
    pub const RUN_END_ENCODED: u8 = 22;
    pub const BINARY_VIEW: u8 = 23;
    pub const UTF8_VIEW: u8 = 24;
    pub const LIST_VIEW: u8 = 25;
    pub const LARGE_LIST_VIEW: u8 = 26;
}

const PLAIN_TYPES: [(u8, DataType); 7] = [
    (code::BINARY, DataType::Binary),
    (code::UTF8, DataType::Utf8),
    (code::BOOL, DataType::Boolean),
    (code::LARGE_BINARY, DataType::LargeBinary),
    (code::LARGE_UTF8, DataType::LargeUtf8),
    (code::BINARY_VIEW, DataType::BinaryView),
    (code::UTF8_VIEW, DataType::Utf8View),
];
/// Arrow's integer types, by their bits and whether they are signed.
const INTEGERS: [((i32, bool), DataType); 8] = [
    ((8, true), DataType::Int8),
    ((16, true), DataType::Int16),
    ((32, true), DataType::Int32),
    ((64, true), DataType::Int64),
    ((8, false), DataType::UInt8),
    ((16, false), DataType::UInt16),
    ((32, false), DataType::UInt32),
    ((64, false), DataType::UInt64),
];
const FLOATS: [(i16, DataType); 3] =
    [(0, DataType::Float16), (1, DataType::Float32), (2, DataType::Float64)];

fn type_of<K: PartialEq>(table: &[(K, DataType)], key: K) -> Option<DataType> {
    table.iter().find(|(own, _)| *own == key).map(|(_, data_type)| data_type.clone())
}

fn key_of<K: Copy>(table: &[(K, DataType)], data_type: &DataType) -> Option<K> {
    table.iter().find(|(_, own)| own == data_type).map(|(key, _)| *key)
}

/// The entries that are text. The others are left out, with a warning.
pub(super) fn text_entries(
    entries: Option<Entries<'_>>,
    warnings: &mut Warnings,
) -> Vec<(String, String)> {
    let pairs = entries.into_iter().flatten();
    let pairs = pairs
        .map(|entry| [entry.key(), entry.value()].map(|bytes| bytes.unwrap_or_default().bytes()));
    pairs.filter_map(|[key, value]| text_entry(key, value, warnings)).collect()
}

pub(in crate::bridge::arrow) fn text_entry(
    key: &[u8],
    value: &[u8],
    warnings: &mut Warnings,
) -> Option<(String, String)> {
    let entry = str::from_utf8(key).ok().zip(str::from_utf8(value).ok());
    warnings.add_about(
        WarningKind::InputMetadataLeftOut,
        entry.is_none().then(|| String::from_utf8_lossy(key)),
    );
    entry.map(|(key, value)| (key.into(), value.into()))
}

pub(in crate::bridge::arrow) fn decode(
    stored: fb::Schema<'_>,
    warnings: &mut Warnings,
) -> Result<Schema> {
    let fields = stored.fields().into_iter().flatten().map(|stored| field(stored, warnings));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let metadata: crate::tensor::Metadata =
        text_entries(stored.metadata(), warnings).into_iter().collect();
    Ok(Schema::new_with_metadata(fields, metadata))
}

/// The verifier has bounded how deep fields are nested.
fn field(stored: fb::Field<'_>, warnings: &mut Warnings) -> Result<Field> {
    let mut metadata: crate::tensor::Metadata =
        text_entries(stored.metadata(), warnings).into_iter().collect();
    let mut data_type = value_type(stored, warnings)?.unwrap_or_else(|| {
        let name = match stored.data_type_as_int() {
            Some(int) => format!("an Int of {} bits", int.bit_width()),
            None => type_name(stored.data_type_type().0),
        };
        metadata.insert(UNSUPPORTED.into(), format!("a tensor can't have {name}"));
        DataType::Null
    });
    if let Some(dictionary) = stored.dictionary() {
        let keys = dictionary.index_type().map_or(Some(DataType::Int32), integer);
        let keys =
            keys.ok_or_else(|| error!(Malformed, "a dictionary's keys have no integer type"))?;
        data_type = DataType::Dictionary(keys.into(), data_type.into());
    }
    Ok(Field::new(stored.name().unwrap_or_default(), data_type, stored.nullable())
        .with_metadata(metadata))
}

fn integer(int: fb::Int<'_>) -> Option<DataType> {
    type_of(&INTEGERS, (int.bit_width(), int.is_signed()))
}

/// The type apart from any dictionary, if a tensor can have it.
fn value_type(stored: fb::Field<'_>, warnings: &mut Warnings) -> Result<Option<DataType>> {
    let children = stored.children().unwrap_or_default();
    let mut item = || match children.len() {
        1 => field(children.get(0), warnings).map(Arc::new),
        count => Err(error!(Malformed, "a list's type has {count} children")),
    };
    let size = |stored: fb::FixedSize<'_>| match stored.size() {
        size @ 0.. => Ok(size),
        size => Err(error!(Malformed, "a type has the size {size}")),
    };
    if let Some(int) = stored.data_type_as_int() {
        return Ok(integer(int));
    } else if let Some(float) = stored.data_type_as_floating_point() {
        return Ok(type_of(&FLOATS, float.precision()));
    } else if let Some(binary) = stored.data_type_as_fixed_size_binary() {
        return Ok(Some(DataType::FixedSizeBinary(size(binary)?)));
    } else if let Some(list) = stored.data_type_as_fixed_size_list() {
        return Ok(Some(DataType::FixedSizeList(item()?, size(list)?)));
    }
    Ok(Some(match stored.data_type_type().0 {
        code::NULL => DataType::Null,
        code::LIST => DataType::List(item()?),
        code::LARGE_LIST => DataType::LargeList(item()?),
        code::LIST_VIEW => DataType::ListView(item()?),
        code::LARGE_LIST_VIEW => DataType::LargeListView(item()?),
        code::STRUCT => DataType::Struct(
            children.iter().map(|child| field(child, warnings)).collect::<Result<_>>()?,
        ),
        other => return Ok(type_of(&PLAIN_TYPES, other)),
    }))
}

/// The fields have only the types that we write.
pub(super) fn encode<'b>(
    builder: &mut FlatBufferBuilder<'b>,
    schema: &Schema,
) -> WIPOffset<fb::Schema<'b>> {
    let fields: Vec<_> = schema.fields().iter().map(|field| encode_field(builder, field)).collect();
    let args = fb::SchemaArgs {
        is_big_endian: 0,
        fields: Some(builder.create_vector(&fields)),
        metadata: encode_metadata(builder, schema.metadata().iter()),
    };
    fb::Schema::create(builder, &args)
}

fn encode_field<'b>(
    builder: &mut FlatBufferBuilder<'b>,
    field: &Field,
) -> WIPOffset<fb::Field<'b>> {
    let children: Vec<_> = types::children(field.data_type())
        .iter()
        .map(|child| encode_field(builder, child))
        .collect();
    let (data_type_type, data_type) = encode_type(builder, field.data_type());
    let args = fb::FieldArgs {
        name: Some(builder.create_string(field.name())),
        nullable: field.is_nullable(),
        data_type_type,
        data_type: Some(data_type),
        dictionary: None,
        children: Some(builder.create_vector(&children)),
        metadata: encode_metadata(builder, field.metadata().iter()),
    };
    fb::Field::create(builder, &args)
}

fn encode_type(
    builder: &mut FlatBufferBuilder<'_>,
    data_type: &DataType,
) -> (fb::Type, WIPOffset<UnionWIPOffset>) {
    if let Some((bit_width, is_signed)) = key_of(&INTEGERS, data_type) {
        let int = fb::Int::create(builder, &fb::IntArgs { bit_width, is_signed });
        return (fb::Type::Int, int.as_union_value());
    } else if let Some(precision) = key_of(&FLOATS, data_type) {
        let float = fb::FloatingPoint::create(builder, &fb::FloatingPointArgs { precision });
        return (fb::Type::FloatingPoint, float.as_union_value());
    }
    let (code, size) = match data_type {
        DataType::FixedSizeBinary(size) => (fb::Type::FixedSizeBinary, *size),
        DataType::FixedSizeList(_, size) => (fb::Type::FixedSizeList, *size),
        DataType::List(_) => (fb::Type(code::LIST), 0),
        DataType::Struct(_) => (fb::Type(code::STRUCT), 0),
        other => (fb::Type(key_of(&PLAIN_TYPES, other).unwrap_or(code::NULL)), 0),
    };
    // A size of 0 is not stored, which leaves the empty table that the other types have.
    (code, fb::FixedSize::create(builder, &fb::FixedSizeArgs { size }).as_union_value())
}

fn encode_metadata<'b, 'm>(
    builder: &mut FlatBufferBuilder<'b>,
    metadata: impl Iterator<Item = (&'m String, &'m String)>,
) -> Option<WIPOffset<Entries<'b>>> {
    let mut entries = Vec::new();
    for (key, value) in metadata {
        // Other readers verify these as strings, which end with a NUL.
        let [key, value] =
            [key, value].map(|text| Some(WIPOffset::new(builder.create_string(text).value())));
        entries.push(fb::KeyValue::create(builder, &fb::KeyValueArgs { key, value }));
    }
    (!entries.is_empty()).then(|| builder.create_vector(&entries))
}
