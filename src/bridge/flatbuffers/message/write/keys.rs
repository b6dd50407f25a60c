//! Generated code finds an element of a vector by a binary search for its `key`, and so misses some
//! unless they are sorted. Sorting them here would change the indexes in the tensors' names.

use std::cmp::Ordering;

use byteorder::{ByteOrder, LittleEndian};

use super::buffer::Value;
use crate::base::{Quoted, Result, error};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::model::{Absent, Field, Model, Repeat, Type, width};
use crate::dtype::DType;

/// Refuses a vector of this kind of tables or structs, if they have a key and aren't sorted by it.
pub(super) fn check_sorted(model: &Model, kind: &Type, vector: &Value<'_>) -> Result<()> {
    let (Type::Table(index) | Type::Struct(index)) = kind else { return Ok(()) };
    let object = model.object(*index);
    let Some(key) = object.fields.iter().find(|field| field.is_key) else { return Ok(()) };
    let check = |index: usize, before: &[u8], own: &[u8]| match compare(model, key, before, own) {
        Some(Ordering::Less | Ordering::Equal) => Ok(()),
        _ => Err(error!(
            InvalidArgument,
            "it must be sorted by its key {}, or lookups would miss, and element {index} is out of order",
            Quoted(key.name.as_str())
        )),
    };
    match vector {
        Value::Body(structs) => {
            let bytes = structs.frame.to_vec()?;
            let keys = bytes.chunks(object.size).map(|one| one.split_at(key.offset).1);
            let mut pairs = keys.clone().zip(keys.enumerate().skip(1));
            pairs.try_for_each(|(before, (index, own))| check(index, before, own))
        }
        Value::Offsets(tables) => {
            let mut last: Option<Vec<u8>> = None;
            for (index, table) in tables.iter().enumerate() {
                let Some(own) = key_of(table, key)? else { continue };
                last.map_or(Ok(()), |before| check(index, &before, &own))?;
                last = Some(own);
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The bytes of a table's key, or of its default.
fn key_of(table: &Value<'_>, key: &Field) -> Result<Option<Vec<u8>>> {
    let (Value::Table(slots), Repeat::One) = (table, key.repeat) else { return Ok(None) };
    let value = slots.iter().find(|slot| slot.slot == key.offset).map(|slot| &slot.value);
    Ok(match (value, &key.absent) {
        (Some(Value::Inline(bytes, _)), _) => Some(bytes.bytes().into()),
        (Some(Value::Body(string)), _) if key.kind == Type::String => {
            let stored = string.frame.to_vec()?;
            let (len, text) = stored.split_at(OFFSET_LEN);
            text.get(..LittleEndian::read_u32(len) as usize).map(Vec::from)
        }
        (None, Absent::Default(bytes)) => Some(bytes.to_vec()),
        _ => None,
    })
}

/// Compares the values of a field that these bytes start with. Strings go byte by byte, arrays and
/// structs part by part, and a NaN has no order.
fn compare(model: &Model, field: &Field, a: &[u8], b: &[u8]) -> Option<Ordering> {
    let count = if let Repeat::Array(count) = field.repeat { count } else { 1 };
    first_difference((0..count).map(|index| {
        let start = index * model.size_of(&field.kind).0;
        let (a, b) = (a.get(start..)?, b.get(start..)?);
        match field.kind {
            Type::Number(dtype) => compare_numbers(dtype, a, b),
            Type::Struct(inner) => first_difference(
                (model.object(inner).fields.iter())
                    .map(|part| compare(model, part, a.get(part.offset..)?, b.get(part.offset..)?)),
            ),
            _ => Some(a.cmp(b)),
        }
    }))
}

fn first_difference(mut orders: impl Iterator<Item = Option<Ordering>>) -> Option<Ordering> {
    orders.find(|order| *order != Some(Ordering::Equal)).unwrap_or(Some(Ordering::Equal))
}

fn compare_numbers(dtype: DType, a: &[u8], b: &[u8]) -> Option<Ordering> {
    let len = width(dtype);
    match dtype {
        DType::F32 => LittleEndian::read_f32(a).partial_cmp(&LittleEndian::read_f32(b)),
        DType::F64 => LittleEndian::read_f64(a).partial_cmp(&LittleEndian::read_f64(b)),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            Some(LittleEndian::read_int(a, len).cmp(&LittleEndian::read_int(b, len)))
        }
        _ => Some(LittleEndian::read_uint(a, len).cmp(&LittleEndian::read_uint(b, len))),
    }
}
