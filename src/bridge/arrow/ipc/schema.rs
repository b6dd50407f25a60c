//! Between a stored schema and arrow-rs's fields.
//!
//! A type that arrow-rs lacks becomes `Null`, with its name under the key [`UNSUPPORTED`]. So such a
//! column is in nobody's way.

use std::sync::Arc;

use arrow_schema::{
    DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode,
};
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

const DATES: [(i16, DataType); 2] = [(0, DataType::Date32), (1, DataType::Date64)];
/// Times of day, by their unit and their bits.
const TIMES: [((i16, i32), DataType); 4] = [
    ((0, 32), DataType::Time32(TimeUnit::Second)),
    ((1, 32), DataType::Time32(TimeUnit::Millisecond)),
    ((2, 64), DataType::Time64(TimeUnit::Microsecond)),
    ((3, 64), DataType::Time64(TimeUnit::Nanosecond)),
];
const INTERVALS: [(i16, DataType); 3] = [
    (0, DataType::Interval(IntervalUnit::YearMonth)),
    (1, DataType::Interval(IntervalUnit::DayTime)),
    (2, DataType::Interval(IntervalUnit::MonthDayNano)),
];
const UNITS: [(i16, TimeUnit); 4] = [
    (0, TimeUnit::Second),
    (1, TimeUnit::Millisecond),
    (2, TimeUnit::Microsecond),
    (3, TimeUnit::Nanosecond),
];

fn type_of<K: PartialEq, T: Clone>(table: &[(K, T)], key: K) -> Option<T> {
    table.iter().find(|(own, _)| *own == key).map(|(_, data_type)| data_type.clone())
}

fn key_of<K: Copy, T: PartialEq>(table: &[(K, T)], data_type: &T) -> Option<K> {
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
    let is_ordered = stored.dictionary().is_some_and(|dictionary| dictionary.is_ordered());
    let field = Field::new(stored.name().unwrap_or_default(), data_type, stored.nullable());
    Ok(field.with_dict_is_ordered(is_ordered).with_metadata(metadata))
}

fn integer(int: fb::Int<'_>) -> Option<DataType> {
    type_of(&INTEGERS, (int.bit_width(), int.is_signed()))
}

/// The type apart from any dictionary, if arrow-rs has it.
fn value_type(stored: fb::Field<'_>, warnings: &mut Warnings) -> Result<Option<DataType>> {
    let children = stored.children().into_iter().flatten();
    let children: Vec<FieldRef> =
        children.map(|child| field(child, warnings).map(Arc::new)).collect::<Result<_>>()?;
    let item = || match children.as_slice() {
        [only] => Ok(Arc::clone(only)),
        all => Err(error!(Malformed, "a list's type has {} children", all.len())),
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
    } else if let Some(map) = stored.data_type_as_map() {
        let entries = item()?;
        let are_pairs = matches!(entries.data_type(), DataType::Struct(pair) if pair.len() == 2);
        return Ok(are_pairs.then(|| DataType::Map(entries, map.keys_sorted())));
    } else if let Some(union) = stored.data_type_as_union() {
        return Ok(union_type(union, children));
    } else if let Some(data_type) = time_or_decimal(stored) {
        return Ok(Some(data_type));
    }
    Ok(Some(match stored.data_type_type().0 {
        code::NULL => DataType::Null,
        code::LIST => DataType::List(item()?),
        code::LARGE_LIST => DataType::LargeList(item()?),
        code::LIST_VIEW => DataType::ListView(item()?),
        code::LARGE_LIST_VIEW => DataType::LargeListView(item()?),
        code::STRUCT => DataType::Struct(children.into()),
        code::RUN_END_ENCODED => match children.as_slice() {
            [ends, values] if ends.data_type().is_run_ends_type() => {
                DataType::RunEndEncoded(Arc::clone(ends), Arc::clone(values))
            }
            _ => return Ok(None),
        },
        other => return Ok(type_of(&PLAIN_TYPES, other)),
    }))
}

fn time_or_decimal(stored: fb::Field<'_>) -> Option<DataType> {
    if let Some(date) = stored.data_type_as_date() {
        type_of(&DATES, date.unit())
    } else if let Some(time) = stored.data_type_as_time() {
        type_of(&TIMES, (time.unit(), time.bit_width()))
    } else if let Some(stamp) = stored.data_type_as_timestamp() {
        let zone = stamp.timezone().filter(|zone| !zone.is_empty()).map(Arc::from);
        Some(DataType::Timestamp(type_of(&UNITS, stamp.unit())?, zone))
    } else if let Some(interval) = stored.data_type_as_interval() {
        type_of(&INTERVALS, interval.unit())
    } else if let Some(duration) = stored.data_type_as_duration() {
        type_of(&UNITS, duration.unit()).map(DataType::Duration)
    } else {
        let decimal = stored.data_type_as_decimal()?;
        let of_width = match decimal.bit_width() {
            32 => DataType::Decimal32,
            64 => DataType::Decimal64,
            128 => DataType::Decimal128,
            256 => DataType::Decimal256,
            _ => return None,
        };
        Some(of_width(decimal.precision().try_into().ok()?, decimal.scale().try_into().ok()?))
    }
}

fn union_type(stored: fb::Union<'_>, children: Vec<FieldRef>) -> Option<DataType> {
    let ids: Vec<i32> = match stored.type_ids() {
        Some(ids) => ids.iter().collect(),
        None => (0..).take(children.len()).collect(),
    };
    let ids = ids.into_iter().map(|id| i8::try_from(id).ok()).collect::<Option<Vec<_>>>()?;
    let mode = if stored.is_dense() == 0 { UnionMode::Sparse } else { UnionMode::Dense };
    let fields = UnionFields::try_new(ids, children).ok().filter(|all| !all.is_empty())?;
    Some(DataType::Union(fields, mode))
}

/// The dictionaries get their ids in order, from 0.
pub(super) fn encode<'b>(
    builder: &mut FlatBufferBuilder<'b>,
    schema: &Schema,
) -> WIPOffset<fb::Schema<'b>> {
    let mut ids = 0..;
    let fields = schema.fields().iter().map(|field| encode_field(builder, field, &mut ids));
    let fields = Vec::from_iter(fields);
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
    ids: &mut std::ops::RangeFrom<i64>,
) -> WIPOffset<fb::Field<'b>> {
    let (mut values, mut dictionary) = (field.data_type(), None);
    if let DataType::Dictionary(keys, value_type) = values {
        let (bit_width, is_signed) = key_of(&INTEGERS, keys).unwrap_or_default();
        let args = fb::DictionaryEncodingArgs {
            id: ids.next().unwrap_or_default(),
            index_type: Some(fb::Int::create(builder, &fb::IntArgs { bit_width, is_signed })),
            is_ordered: field.dict_is_ordered() == Some(true),
        };
        (values, dictionary) = (value_type, Some(fb::DictionaryEncoding::create(builder, &args)));
    }
    let children = types::children(values).into_iter();
    let children = Vec::from_iter(children.map(|child| encode_field(builder, child, ids)));
    let (data_type_type, data_type) = encode_type(builder, values);
    let args = fb::FieldArgs {
        name: Some(builder.create_string(field.name())),
        nullable: field.is_nullable(),
        data_type_type,
        data_type: Some(data_type),
        dictionary,
        children: Some(builder.create_vector(&children)),
        metadata: encode_metadata(builder, field.metadata().iter()),
    };
    fb::Field::create(builder, &args)
}

fn encode_type(
    builder: &mut FlatBufferBuilder<'_>,
    data_type: &DataType,
) -> (fb::Type, WIPOffset<UnionWIPOffset>) {
    use DataType::*;
    macro_rules! stored {
        ($code:expr, $table:ident, $args:expr) => {{
            let args = $args;
            ($code, fb::$table::create(builder, &args).as_union_value())
        }};
    }
    if let Some((bit_width, is_signed)) = key_of(&INTEGERS, data_type) {
        return stored!(fb::Type::Int, Int, fb::IntArgs { bit_width, is_signed });
    } else if let Some(precision) = key_of(&FLOATS, data_type) {
        return stored!(
            fb::Type::FloatingPoint,
            FloatingPoint,
            fb::FloatingPointArgs { precision }
        );
    } else if let Some(unit) = key_of(&DATES, data_type) {
        return stored!(fb::Type::Date, Unit, fb::UnitArgs { unit });
    } else if let Some((unit, bit_width)) = key_of(&TIMES, data_type) {
        return stored!(fb::Type::Time, Time, fb::TimeArgs { unit, bit_width });
    } else if let Some(unit) = key_of(&INTERVALS, data_type) {
        return stored!(fb::Type::Interval, Interval, fb::IntervalArgs { unit });
    }
    let number_of = |unit| key_of(&UNITS, unit).unwrap_or_default();
    let (code, size) = match data_type {
        Timestamp(unit, zone) => {
            let timezone = zone.as_ref().map(|zone| builder.create_string(zone));
            let args = fb::TimestampArgs { unit: number_of(unit), timezone };
            return stored!(fb::Type::Timestamp, Timestamp, args);
        }
        Duration(unit) => {
            return stored!(fb::Type::Duration, Unit, fb::UnitArgs { unit: number_of(unit) });
        }
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            let (precision, scale) = ((*precision).into(), (*scale).into());
            let bit_width = 8 * types::width(data_type).unwrap_or(0) as i32;
            let args = fb::DecimalArgs { precision, scale, bit_width };
            return stored!(fb::Type::Decimal, Decimal, args);
        }
        &Map(_, keys_sorted) => return stored!(fb::Type::Map, Map, fb::MapArgs { keys_sorted }),
        Union(fields, mode) => {
            let ids = Vec::from_iter(fields.iter().map(|(id, _)| i32::from(id)));
            let (is_dense, type_ids) = (*mode == UnionMode::Dense, builder.create_vector(&ids));
            let args = fb::UnionArgs { is_dense: is_dense.into(), type_ids: Some(type_ids) };
            return stored!(fb::Type::Union, Union, args);
        }
        FixedSizeBinary(size) => (fb::Type::FixedSizeBinary, *size),
        FixedSizeList(_, size) => (fb::Type::FixedSizeList, *size),
        List(_) => (fb::Type(code::LIST), 0),
        LargeList(_) => (fb::Type(code::LARGE_LIST), 0),
        ListView(_) => (fb::Type(code::LIST_VIEW), 0),
        LargeListView(_) => (fb::Type(code::LARGE_LIST_VIEW), 0),
        Struct(_) => (fb::Type(code::STRUCT), 0),
        RunEndEncoded(..) => (fb::Type(code::RUN_END_ENCODED), 0),
        other => (fb::Type(key_of(&PLAIN_TYPES, other).unwrap_or(code::NULL)), 0),
    };
    // A size of 0 is not stored, which leaves the empty table that the other types have.
    stored!(code, FixedSize, fb::FixedSizeArgs { size })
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
