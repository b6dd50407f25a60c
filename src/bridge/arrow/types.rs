//! arrow-rs's names for the types of cells, and for the lists around them.

use arrow_schema::{DataType, FieldRef};

use crate::base::{Result, error};
use crate::bridge::flatbuffers::arrow_type::{ArrowType, NATIVE, Precision, arrow_type};
use crate::dtype::DType;

/// The type of a column's cells. Unlike the Tensor table, a column packs its bools.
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

/// Whether cells of this type can be of a dtype that their field states.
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
    let child = |field: &FieldRef| -> FieldRef {
        field.as_ref().clone().with_data_type(with_unchecked_text(field.data_type())).into()
    };
    match data_type {
        Utf8 => Binary,
        LargeUtf8 => LargeBinary,
        Utf8View => BinaryView,
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, size) => FixedSizeList(child(item), *size),
        Struct(children) => Struct(children.iter().map(child).collect()),
        Dictionary(keys, values) => Dictionary(keys.clone(), with_unchecked_text(values).into()),
        other => other.clone(),
    }
}

/// The types of the arrays that lie within one of this type. A dictionary's values lie elsewhere.
pub(super) fn children(data_type: &DataType) -> Vec<&DataType> {
    let fields: Vec<&FieldRef> = match data_type {
        DataType::Struct(fields) => fields.iter().collect(),
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        DataType::Map(entries, _) => vec![entries],
        DataType::RunEndEncoded(ends, values) => vec![ends, values],
        other => item_of(other).into_iter().collect(),
    };
    fields.into_iter().map(|field| field.data_type()).collect()
}
