//! What a model's file has besides its weights and its graph: buffers that nothing uses, and bytes after
//! its end.

use std::collections::HashSet;

use byteorder::{ByteOrder, LittleEndian};

use super::IDENTIFIER;
use super::generated::tflite as fb;
use crate::base::{Result, WarningKind, Warnings};
use crate::bridge::flatbuffers::table::TableReader;
use crate::store::Region;

/// What a field of a table points to. The lists below pair that with the field's index in TFLite's schema.
enum Leads {
    /// Elements of this width. A string is such a vector too.
    Vector(u64),
    Table(Fields),
    Tables(Fields),
    /// The offset of bytes behind the FlatBuffer, whose size is the next field.
    Behind,
}
use Leads::*;

type Fields = &'static [(u16, Leads)];

const TEXT: Leads = Vector(1);
const NAMED: Fields = &[(0, TEXT)];
const TENSOR_IS_VARIABLE: u16 = 5;
const MODEL_METADATA_BUFFERS: u16 = 5;
const MODEL_METADATA: u16 = 6;
const METADATA_BUFFER: u16 = 1;
const MODEL: Fields = &[
    // The operators' codes, each with its custom name.
    (1, Tables(&[(1, TEXT)])),
    (2, Tables(SUBGRAPH)),
    (3, TEXT),
    // The buffers.
    (4, Tables(&[(0, Vector(1)), (1, Behind)])),
    (MODEL_METADATA_BUFFERS, Vector(4)),
    (MODEL_METADATA, Tables(NAMED)),
    // The signatures: their inputs, outputs and key.
    (7, Tables(&[(0, Tables(NAMED)), (1, Tables(NAMED)), (2, TEXT)])),
];
/// Its tensors, inputs, outputs, operators and name.
const SUBGRAPH: Fields =
    &[(0, Tables(TENSOR)), (1, Vector(4)), (2, Vector(4)), (3, Tables(OPERATOR)), (4, TEXT)];
/// Its shape, name, quantization and shape signature.
const TENSOR: Fields = &[(0, Vector(4)), (3, TEXT), (4, Table(QUANTIZATION)), (7, Vector(4))];
/// The least and the greatest values, the scales and the zero points.
const QUANTIZATION: Fields = &[(0, Vector(4)), (1, Vector(4)), (2, Vector(4)), (3, Vector(8))];
/// Its inputs, outputs, builtin options, and custom options within the FlatBuffer or behind it.
const OPERATOR: Fields =
    &[(1, Vector(4)), (2, Vector(4)), (4, Table(&[])), (5, Vector(1)), (9, Behind)];

fn slot(index: u16) -> u16 {
    4 + 2 * index
}

/// What the tensors tell of the buffers.
#[derive(Default)]
pub(super) struct BufferUse {
    used: HashSet<u64>,
    /// The converter leaves a buffer behind for each variable, such as the state of an LSTM.
    variables: usize,
}

impl BufferUse {
    pub fn note(&mut self, reader: &mut TableReader<'_>, tensor: u64) -> Result<()> {
        self.used.insert(reader.scalar(tensor, fb::Tensor::VT_BUFFER, 4)?);
        self.variables += usize::from(reader.scalar(tensor, slot(TENSOR_IS_VARIABLE), 1)? != 0);
        Ok(())
    }
}

pub(super) fn name_unused_buffers(
    reader: &mut TableReader<'_>,
    model: u64,
    BufferUse { mut used, variables }: BufferUse,
    warnings: &mut Warnings,
) -> Result<()> {
    for position in reader.vector_or_none(model, slot(MODEL_METADATA_BUFFERS), 4)?.positions(4) {
        reader.count(size_of::<u64>())?;
        used.insert(reader.number(position, 4)?);
    }
    for position in reader.vector_or_none(model, slot(MODEL_METADATA), 4)?.positions(4) {
        reader.count(size_of::<u64>())?;
        let metadata = reader.follow(position)?;
        used.insert(reader.scalar(metadata, slot(METADATA_BUFFER), 4)?);
    }
    let mut unused = Vec::new();
    let buffers = reader.vector_or_none(model, fb::Model::VT_BUFFERS, 4)?.positions(4);
    for (index, position) in (0..).zip(buffers).filter(|(index, _)| !used.contains(index)) {
        let buffer = reader.follow(position)?;
        let len = match reader.scalar(buffer, fb::Buffer::VT_OFFSET, 8)? {
            0 | 1 => reader.vector_or_none(buffer, fb::Buffer::VT_DATA, 1)?.len,
            _ => reader.scalar(buffer, fb::Buffer::VT_SIZE, 8)?,
        };
        if len > 0 {
            reader.count(size_of::<(u64, u64)>())?;
            unused.push((index, len));
        }
    }
    if unused.len() > variables {
        let described = unused.iter().map(|(index, len)| format!("buffer {index}, of {len} bytes"));
        warnings.add_about(WarningKind::PartLeftOut, described);
    }
    Ok(())
}

pub(super) fn check_end(
    reader: &mut TableReader<'_>,
    model: u64,
    file: &Region<'_>,
    warnings: &mut Warnings,
) -> Result<()> {
    claim(reader, model, MODEL)?;
    if ends_with_own_zip(file)? { Ok(()) } else { reader.check_rest(IDENTIFIER, warnings) }
}

/// Looks at all that a table leads to, so that the reader knows where the model ends.
fn claim(reader: &mut TableReader<'_>, table: u64, fields: Fields) -> Result<()> {
    // Any number of tables may share one list.
    reader.count(size_of::<u64>())?;
    reader.vtable(table)?;
    for (index, leads) in fields {
        let slot = slot(*index);
        match leads {
            Vector(width) => drop(reader.vector(table, slot, *width)?),
            Table(fields) => {
                if let Some(inner) = reader.table(table, slot)? {
                    claim(reader, inner, fields)?;
                }
            }
            Tables(fields) => {
                for position in reader.vector_or_none(table, slot, 4)?.positions(4) {
                    let inner = reader.follow(position)?;
                    claim(reader, inner, fields)?;
                }
            }
            Behind => {
                if let offset @ 2.. = reader.scalar(table, slot, 8)? {
                    let len = reader.scalar(table, slot + 2, 8)?;
                    reader.claim(offset, len)?;
                }
            }
        }
    }
    Ok(())
}

/// TFLite's tools append a model's labels and vocabularies as a zip, whose offsets count from the model's
/// start. Those of a zip that came with a second model don't.
fn ends_with_own_zip(file: &Region<'_>) -> Result<bool> {
    let mut record = [0; 22];
    let Some(start) = file.len().checked_sub(record.len() as u64) else { return Ok(false) };
    file.read_at(start, &mut record)?;
    let [len, offset] = [12, 16].map(|at| u64::from(LittleEndian::read_u32(record.split_at(at).1)));
    Ok(record.starts_with(b"PK\x05\x06") && offset + len == start)
}
