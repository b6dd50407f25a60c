//! From a table that carries its elements in `cells` to a description.

use std::sync::Arc;

use super::ArrowType;
use super::read::{Stated, checked_range, dtype_of, unknown_field};
use super::reader::TableReader;
use crate::base::{PerAxis, Result, error, to_usize};
use crate::bridge::flatbuffers::schema::{
    self, KeyValue, Tensor, TensorDim, TensorExtension, Type,
};
use crate::bridge::repeated::refuse_repeated;
use crate::codec::Member;
use crate::codec::wire::{self, Description};
use crate::tensor::{ENTRY_OVERHEAD, Labels, Metadata, metadata_of};

/// What a table, or one axis of it, counts toward the limit on a header.
const TABLE_BYTES: usize = 12;

pub(crate) struct Carried {
    pub member: Member,
    /// An error here is about this tensor alone.
    pub description: Result<Description>,
    pub cells_start: u64,
}

impl TableReader<'_> {
    /// The tensor whose table is at this position. An error means that the buffer is damaged.
    pub fn tensor_at(&mut self, table: u64) -> Result<Carried> {
        let missing =
            |field| error!(Malformed, "a tensor's table lacks its {field}").at_byte(table);
        let (mut labels, mut dtype_name) = (Labels::default(), String::new());
        if let Some(extension) = self.table(table, Tensor::VT_EXTENSION)? {
            dtype_name = self.text(extension, TensorExtension::VT_DTYPE)?;
            labels.set_name(Some(&self.text(extension, TensorExtension::VT_NAME)?));
            labels.metadata = self.metadata_of(extension, TensorExtension::VT_METADATA)?;
        }
        let member = Member::tensor(labels.name.as_deref());
        let code = Type(self.scalar(table, Tensor::VT_TYPE_TYPE, 1)? as u8);
        let type_table = self.table(table, Tensor::VT_TYPE_)?.ok_or_else(|| missing("type"))?;
        // A type without fields is a part of the buffer too.
        self.vtable(type_table)?;
        let stored = self.arrow_type(code, type_table)?;

        let shape = self.vector(table, Tensor::VT_SHAPE, 4)?.ok_or_else(|| missing("shape"))?;
        let strides = self.vector_or_none(table, Tensor::VT_STRIDES, 8)?;
        self.count(to_usize(1 + shape.len.max(strides.len)).saturating_mul(TABLE_BYTES))?;
        let mut sizes = PerAxis::new();
        for offset in shape.positions(4) {
            let dim = self.follow(offset)?;
            sizes.push(self.scalar(dim, TensorDim::VT_SIZE, 8)? as i64);
            labels.dim_names.push(&self.text(dim, TensorDim::VT_NAME)?);
        }
        let strides = strides.positions(8).map(|position| Ok(self.number(position, 8)? as i64));
        let strides = strides.collect::<Result<Vec<_>>>()?;
        let data = self.field(table, Tensor::VT_DATA)?.ok_or_else(|| missing("data"))?;
        let (offset, length) = (self.number(data, 8)? as i64, self.number(data + 8, 8)? as i64);
        let cells = self.vector(table, Tensor::VT_CELLS, 1)?;
        let has_unknown_field = self.has_field_after(table, Tensor::VT_CELLS)?;

        let describe = || {
            if has_unknown_field {
                return Err(unknown_field());
            }
            let data = checked_range(offset, length)?;
            match cells.map(|cells| cells.len) {
                Some(len) if data.end as u64 > len => {
                    return Err(error!(
                        Malformed,
                        "the data ends at {}, in `cells` of {len} bytes", data.end
                    ));
                }
                None if data.end > 0 => {
                    return Err(error!(
                        Malformed,
                        "the table has no `cells`, so its body lies elsewhere"
                    ));
                }
                _ => {}
            }
            let dtype = dtype_of(stored.ok_or(code), Some(&dtype_name))?;
            let stated = Stated { dtype, counted_len: data.end, data, is_carried: true };
            let layout = stated.layout(sizes.iter().copied(), strides.iter().copied())?;
            wire::accept(Ok(stated.describe(layout, labels)?), &self.limits)
        };
        Ok(Carried {
            member,
            description: describe(),
            cells_start: cells.map_or(0, |cells| cells.start),
        })
    }

    /// The metadata in a table's vector of `KeyValue`.
    pub fn metadata_of(&mut self, table: u64, slot: u16) -> Result<Option<Arc<Metadata>>> {
        let Some(vector) = self.vector(table, slot, 4)? else { return Ok(None) };
        if let Some(known) = self.metadata.get(&vector.start) {
            return Ok(known.clone());
        }
        self.count(to_usize(vector.len).saturating_mul(ENTRY_OVERHEAD))?;
        let mut entries = Vec::new();
        for offset in vector.positions(4) {
            let entry = self.follow(offset)?;
            entries
                .push((self.text(entry, KeyValue::VT_KEY)?, self.text(entry, KeyValue::VT_VALUE)?));
        }
        refuse_repeated(entries.iter().map(|(key, _)| key.as_str()))?;
        let metadata = metadata_of(entries.iter().map(|(key, value)| (key, value)));
        self.metadata.insert(vector.start, metadata.clone());
        Ok(metadata)
    }

    fn arrow_type(&mut self, code: Type, table: u64) -> Result<Option<ArrowType>> {
        Ok(Some(match code {
            Type::Int => ArrowType::Int {
                bits: self.scalar(table, schema::Int::VT_BITWIDTH, 4)? as i32,
                signed: self.scalar(table, schema::Int::VT_IS_SIGNED, 1)? != 0,
            },
            Type::FloatingPoint => ArrowType::Float(schema::Precision(self.scalar(
                table,
                schema::FloatingPoint::VT_PRECISION,
                2,
            )? as i16)),
            Type::FixedSizeBinary => ArrowType::FixedSizeBinary(self.scalar(
                table,
                schema::FixedSizeBinary::VT_BYTEWIDTH,
                4,
            )? as i32),
            Type::LargeBinary => ArrowType::LargeBinary,
            Type::LargeUtf8 => ArrowType::LargeUtf8,
            _ => return Ok(None),
        }))
    }
}
