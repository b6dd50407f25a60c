//! An attribute that holds plain numbers or strings, and no `TensorProto`.

use std::io::{self, Write};

use prost::Message;

use super::DATA_TYPES;
use super::fields::{DELIMITED, FIXED32, ProtoFields, VARINT};
use super::proto::{self, TensorProtoHeader};
use crate::base::Result;
use crate::dtype::DType;
use crate::lazy::BLOCK_BYTES;
use crate::store::{Region, Spool};

/// Where an attribute has its values, and where a `TensorProto` has the same.
#[derive(Clone, Copy)]
pub(in crate::bridge) struct AttributeValues {
    field: usize,
    tensor_field: usize,
    dtype: DType,
    is_list: bool,
}

impl AttributeValues {
    pub fn of_attribute(name: &str) -> Option<Self> {
        let (field, tensor_field, dtype) = match name {
            "value_float" => (2, proto::FLOAT_DATA, DType::F32),
            "value_int" => (3, proto::INT64_DATA, DType::I64),
            "value_string" => (4, proto::STRING_DATA, DType::String),
            "value_floats" => (7, proto::FLOAT_DATA, DType::F32),
            "value_ints" => (8, proto::INT64_DATA, DType::I64),
            "value_strings" => (9, proto::STRING_DATA, DType::String),
            _ => return None,
        };
        Some(Self { field, tensor_field, dtype, is_list: name.ends_with('s') })
    }

    /// Of an attribute of any name that has a list of numbers or strings.
    pub fn of_list(attribute: &Region<'_>) -> Result<Option<Self>> {
        let lists = ["value_floats", "value_ints", "value_strings"].map(Self::of_attribute);
        let mut fields = ProtoFields::of(attribute)?;
        while let Some(field) = fields.next()? {
            if let Some(list) = lists.iter().flatten().find(|list| list.field == field.number) {
                return Ok(Some(*list));
            }
        }
        Ok(None)
    }

    /// The values are encoded alike in both messages, so they only need other keys.
    pub fn to_tensor_proto(self, attribute: &Region<'_>) -> Result<Region<'static>> {
        let (mut fields, mut message, mut count) =
            (ProtoFields::of(attribute)?, Spool::default(), 0);
        while let Some(field) = fields.next_of(self.field)? {
            match field.wire_type {
                DELIMITED => {
                    message.write_all(&proto::delimiter(self.tensor_field, field.value.len()))?
                }
                wire_type => self.write_key(wire_type, &mut message)?,
            }
            count += match self.dtype {
                DType::F32 => field.value.len() / size_of::<f32>(),
                DType::String => 1,
                _ => 0,
            };
            for start in field.value.clone().step_by(BLOCK_BYTES) {
                let bytes = fields.bytes(start..field.value.end.min(start + BLOCK_BYTES))?;
                if self.dtype == DType::I64 {
                    count += bytes.iter().filter(|byte| **byte < 0x80).count();
                }
                message.write_all(bytes)?;
            }
        }
        // A writer of proto3 leaves out a scalar that is zero or empty.
        if count == 0 && !self.is_list {
            let (wire_type, zeros) = match self.dtype {
                DType::F32 => (FIXED32, size_of::<f32>()),
                DType::String => (DELIMITED, 1),
                _ => (VARINT, 1),
            };
            self.write_key(wire_type, &mut message)?;
            message.write_all(&vec![0; zeros])?;
        }
        let dims = Vec::from_iter(self.is_list.then_some(count as i64));
        let data_type = self.dtype.code_in(DATA_TYPES).unwrap_or_default();
        message.write_all(
            &TensorProtoHeader { dims, data_type, ..TensorProtoHeader::default() }.encode_to_vec(),
        )?;
        message.finish()
    }

    fn write_key(self, wire_type: usize, message: &mut Spool) -> io::Result<()> {
        message.write_all(&[(self.tensor_field << 3 | wire_type) as u8])
    }
}
