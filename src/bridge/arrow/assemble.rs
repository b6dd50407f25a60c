//! From the flat list of arrays and buffers that IPC has, to one validated nested array.

use arrow_buffer::Buffer;
use arrow_data::{ArrayData, layout};
use arrow_schema::DataType;

use super::{malformed, types};
use crate::base::{Result, error};

/// One array of a column, without its children.
pub(super) struct Node<B> {
    pub len: usize,
    /// There only if the array has nulls.
    pub validity: Option<B>,
    pub buffers: Vec<B>,
}

/// Takes a node for the type, and then those of its children. `dictionaries` has the values of each
/// dictionary, in the same order.
pub(super) fn assemble(
    data_type: &DataType,
    nodes: &mut dyn Iterator<Item = Node<Buffer>>,
    dictionaries: &mut dyn Iterator<Item = ArrayData>,
) -> Result<ArrayData> {
    let missing = || error!(Malformed, "an array of the type {data_type} is missing");
    let Node { len, validity, mut buffers } = nodes.next().ok_or_else(missing)?;
    for (buffer, spec) in buffers.iter_mut().zip(layout(data_type).buffers) {
        // A buffer may end with padding, which arrow-rs takes for a part of an item.
        if let arrow_data::BufferSpec::FixedWidth { byte_width: width @ 1.., .. } = spec {
            *buffer = buffer.slice_with_length(0, buffer.len() - buffer.len() % width);
        }
    }
    if validity.as_ref().is_some_and(|bits| bits.len() < len.div_ceil(8)) {
        return Err(error!(Malformed, "the bitmap of nulls is too short for {len} items"));
    }
    let children = match data_type {
        DataType::Dictionary(..) => vec![dictionaries.next().ok_or_else(missing)?],
        _ => (types::children(data_type).into_iter())
            .map(|child| assemble(child, nodes, dictionaries))
            .collect::<Result<_>>()?,
    };
    let builder = ArrayData::builder(data_type.clone()).len(len).null_bit_buffer(validity);
    builder.buffers(buffers).child_data(children).align_buffers(true).build().map_err(malformed)
}
