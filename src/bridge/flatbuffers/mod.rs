//! The formats that hold a `Tensor` table.

pub mod arrow_tensor;
pub mod flatbuffer;
