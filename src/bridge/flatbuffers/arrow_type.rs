//! The one map between dtypes and Arrow's types, for the Tensor table and for columns.

pub(crate) use super::schema::Precision;
use crate::dtype::DType;

/// The members of Arrow's `Type` union that a tensor can have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ArrowType {
    Int { bits: i32, signed: bool },
    Float(Precision),
    FixedSizeBinary(i32),
    LargeBinary,
    LargeUtf8,
}

/// The dtypes that Arrow's type states by itself.
pub(crate) const NATIVE: &[(DType, ArrowType)] = &[
    (DType::F32, ArrowType::Float(Precision::SINGLE)),
    (DType::F64, ArrowType::Float(Precision::DOUBLE)),
    (DType::F16, ArrowType::Float(Precision::HALF)),
    (DType::I8, ArrowType::Int { bits: 8, signed: true }),
    (DType::I16, ArrowType::Int { bits: 16, signed: true }),
    (DType::I32, ArrowType::Int { bits: 32, signed: true }),
    (DType::I64, ArrowType::Int { bits: 64, signed: true }),
    (DType::U8, ArrowType::Int { bits: 8, signed: false }),
    (DType::U16, ArrowType::Int { bits: 16, signed: false }),
    (DType::U32, ArrowType::Int { bits: 32, signed: false }),
    (DType::U64, ArrowType::Int { bits: 64, signed: false }),
    (DType::String, ArrowType::LargeUtf8),
    (DType::Binary, ArrowType::LargeBinary),
];

/// A member of Arrow's `Type` union, in words.
pub(crate) fn type_name(code: u8) -> String {
    const NAMES: &str = "NONE Null Int FloatingPoint Binary Utf8 Bool Decimal Date Time Timestamp \
        Interval List Struct Union FixedSizeBinary FixedSizeList Map Duration LargeBinary \
        LargeUtf8 LargeList RunEndEncoded BinaryView Utf8View ListView LargeListView";
    match NAMES.split(' ').nth(code.into()) {
        Some(name) => format!("the Arrow type {name}"),
        None => format!("the Arrow type number {code}"),
    }
}

/// The type that a dtype travels as. Those that Arrow lacks are opaque bytes, so that no reader
/// takes their bits for integers; but 0 and 1 are right for bool, and pyarrow refuses `Bool`.
pub(crate) fn arrow_type(dtype: DType) -> ArrowType {
    dtype.code_in(NATIVE).unwrap_or(match dtype.width() {
        _ if dtype == DType::Bool => ArrowType::Int { bits: 8, signed: false },
        Some(width) => ArrowType::FixedSizeBinary(width as i32),
        None => ArrowType::LargeBinary,
    })
}
