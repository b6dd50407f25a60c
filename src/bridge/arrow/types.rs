//! arrow-rs's names for the types of elements, and for the lists around them.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};

use crate::base::{Result, error};
use crate::bridge::flatbuffers::arrow_type::{ArrowType, NATIVE, Precision, arrow_type};
use crate::dtype::DType;

/// One array of a column, without its children.
pub(super) struct Node<B> {
    pub len: usize,
    /// There is one only if the array has nulls.
    pub validity: Option<B>,
    pub buffers: Vec<B>,
}

/// The bytes of one value, if an array of this type is just its values side by side.
pub(super) fn width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::FixedSizeBinary(width) => (*width).try_into().ok(),
        other => other.primitive_width(),
    }
}

/// Whether reading some of its items reads all that lies below them, since they may point anywhere.
pub(super) fn is_read_whole(data_type: &DataType) -> bool {
    use DataType::*;
    any_type(data_type, |own| {
        matches!(own, ListView(_) | LargeListView(_) | Union(..) | RunEndEncoded(..))
    })
}

/// The bytes of one item with all below it, if its type fixes those.
pub(super) fn item_bytes(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::FixedSizeList(item, len) => {
            item_bytes(item.data_type())?.checked_mul(*len as usize)
        }
        other => width(other),
    }
}

/// The type apart from any dictionary.
pub(super) fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// Whether its values are strings of text or of bytes, of any length.
pub(super) fn is_text_or_binary(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_string() || matches!(data_type, Binary | LargeBinary | BinaryView)
}

/// Whether any number of its items may show the same bytes, other than through a dictionary.
pub(super) fn has_views(data_type: &DataType) -> bool {
    use DataType::*;
    any_type(data_type, |own| matches!(own, ListView(_) | LargeListView(_) | BinaryView | Utf8View))
}

/// The type of a column's elements. Unlike the Tensor table, a column packs its bools.
pub(super) fn leaf_type(dtype: DType) -> DataType {
    use ArrowType::*;
    match arrow_type(dtype) {
        _ if dtype == DType::Bool => DataType::Boolean,
        Int { bits: 8, signed: true } => DataType::Int8,
        Int { bits: 16, signed: true } => DataType::Int16,
        Int { bits: 32, signed: true } => DataType::Int32,
        Int { signed: true, .. } => DataType::Int64,
        Int { bits: 8, .. } => DataType::UInt8,
        Int { bits: 16, .. } => DataType::UInt16,
        Int { bits: 32, .. } => DataType::UInt32,
        Int { .. } => DataType::UInt64,
        Float(Precision::HALF) => DataType::Float16,
        Float(Precision::SINGLE) => DataType::Float32,
        Float(_) => DataType::Float64,
        FixedSizeBinary(width) => DataType::FixedSizeBinary(width),
        LargeBinary => DataType::LargeBinary,
        LargeUtf8 => DataType::LargeUtf8,
    }
}

/// The dtype that a type states by itself.
pub(super) fn dtype_of(leaf: &DataType) -> Result<DType> {
    use DataType::*;
    let mut natives = NATIVE.iter().map(|(dtype, _)| *dtype).chain([DType::Bool]);
    match leaf {
        Utf8 | Utf8View => Some(DType::String),
        Binary | BinaryView | FixedSizeBinary(0..) => Some(DType::Binary),
        Dictionary(_, values) if !matches!(**values, Dictionary(..)) => dtype_of(values).ok(),
        _ => natives.find(|dtype| leaf_type(*dtype) == *leaf),
    }
    .ok_or_else(|| error!(Unsupported, "a tensor can't have the type {leaf}"))
}

/// Whether elements of this type can be of a dtype that their field states.
pub(super) fn can_hold(leaf: &DataType, stated: DType) -> bool {
    let own = dtype_of(leaf).ok();
    *leaf == leaf_type(stated)
        || own == Some(stated)
        || (stated.is_media() && own == Some(DType::Binary))
}

pub(super) fn item_of(list: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match list {
        FixedSizeList(item, _)
        | List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item) => Some(item),
        _ => None,
    }
}

/// The same type with binary for its strings. arrow-rs would check each string view for UTF-8,
/// however many show the same bytes; we check once their total is known to be within the limits.
pub(super) fn with_unchecked_text(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8 => Binary,
        LargeUtf8 => LargeBinary,
        Utf8View => BinaryView,
        Dictionary(keys, values) => Dictionary(keys.clone(), with_unchecked_text(values).into()),
        other => map_children(other, |child| {
            child.clone().with_data_type(with_unchecked_text(child.data_type()))
        }),
    }
}

/// The fields within a type. A dictionary's values lie elsewhere.
pub(super) fn children(data_type: &DataType) -> Vec<&FieldRef> {
    match data_type {
        DataType::Struct(fields) => fields.iter().collect(),
        DataType::Map(entries, _) => vec![entries],
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        DataType::RunEndEncoded(ends, values) => vec![ends, values],
        other => item_of(other).into_iter().collect(),
    }
}

/// Whether one writer can take both: they differ at most in nulls, and in what lists and maps call their items.
pub(super) fn are_alike(a: &Field, b: &Field) -> bool {
    fn has_same_names(a: &DataType, b: &DataType, are_named: bool) -> bool {
        let is_map = matches!(a, DataType::Map(..));
        let are_named = are_named && matches!(a, DataType::Struct(_) | DataType::Union(..));
        children(a).into_iter().zip(children(b)).all(|(a, b)| {
            (!are_named || a.name() == b.name())
                && has_same_names(a.data_type(), b.data_type(), !is_map)
        })
    }
    let [a, b] = [a, b].map(with_nullable_children);
    a.data_type().equals_datatype(b.data_type())
        && has_same_names(a.data_type(), b.data_type(), true)
}

/// Whether this holds of the type, or of one at any depth within it.
pub(super) fn any_type(data_type: &DataType, holds: fn(&DataType) -> bool) -> bool {
    holds(data_type) || children(data_type).iter().any(|child| any_type(child.data_type(), holds))
}

/// The value of a key in the field's metadata, or in that of a field at any depth within it.
pub(super) fn find_key<'f>(field: &'f Field, key: &str) -> Option<&'f String> {
    let within = || children(field.data_type()).into_iter().find_map(|child| find_key(child, key));
    field.metadata().get(key).or_else(within)
}

/// Whether this holds of the field, or of one at any depth within it.
pub(super) fn any_field(field: &Field, holds: fn(&Field) -> bool) -> bool {
    holds(field) || children(field.data_type()).iter().any(|child| any_field(child, holds))
}

/// The same type, with what `change` makes of each of its [`children`].
pub(super) fn map_children(
    data_type: &DataType,
    mut change: impl FnMut(&Field) -> Field,
) -> DataType {
    use DataType::*;
    let mut child = |field: &FieldRef| Arc::new(change(field));
    match data_type {
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, size) => FixedSizeList(child(item), *size),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        Union(fields, mode) => {
            Union(fields.iter().map(|(id, field)| (id, child(field))).collect(), *mode)
        }
        RunEndEncoded(ends, values) => RunEndEncoded(child(ends), child(values)),
        other => other.clone(),
    }
}

/// The same field, with what `change` makes of each field that has no children, in order.
pub(super) fn map_leaves(field: &Field, change: &mut dyn FnMut(&Field) -> Field) -> Field {
    if children(field.data_type()).is_empty() {
        return change(field);
    }
    field.clone().with_data_type(map_children(field.data_type(), |child| map_leaves(child, change)))
}

/// The same field, in whose lists and structs anything may be null.
pub(super) fn with_nullable_children(field: &Field) -> Field {
    let data_type = field.data_type();
    if item_of(data_type).is_none() && !matches!(data_type, DataType::Struct(_)) {
        return field.clone();
    }
    let nullable = |child: &Field| with_nullable_children(child).with_nullable(true);
    field.clone().with_data_type(map_children(data_type, nullable))
}

/// The same field with one more key in its metadata.
pub(super) fn with_key(field: &Field, key: &str, value: &str) -> Field {
    let mut field = field.clone();
    field.metadata_mut().insert(key, value);
    field
}
