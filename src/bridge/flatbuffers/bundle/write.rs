//! Writes a bundle. Offsets point forward, so the vectors of elements can follow all the tables. Those
//! are built with one empty vector, and then pointed at their own.

use std::collections::{HashMap, HashSet};

use byteorder::{ByteOrder, LittleEndian};
use flatbuffers::FlatBufferBuilder;

use super::OFFSET_LEN;
use crate::base::{EncodeOptions, Result, error};
use crate::bridge::flatbuffers::schema::{self, Bundle, BundleArgs};
use crate::bridge::flatbuffers::table::{self, TableReader};
use crate::codec::Output;
use crate::lazy::LazyTensor;
use crate::tensor::{Outgoing, Part, metadata_bytes};

const ALIGNMENT: usize = 64;
/// The default limit of the verifiers of C++ and Rust, which count a shared table each time.
const MAX_TABLES: usize = 1_000_000;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    check_size(tensors, options)?;
    let body = |(index, tensor): (usize, &LazyTensor<'a>)| {
        table::row_major_body(tensor, options).map_err(|error| tensor.locate_as(index, error))
    };
    let bodies = tensors.iter().enumerate().map(body).collect::<Result<Vec<_>>>()?;
    let (mut builder, mut shared, mut tables) =
        (FlatBufferBuilder::new(), HashMap::new(), Vec::new());
    let empty = Some(builder.create_vector::<u8>(&[]));
    for (tensor, body) in tensors.iter().zip(&bodies) {
        let metadata = shared.entry(std::ptr::from_ref(tensor.metadata()));
        let metadata =
            *metadata.or_insert_with(|| table::build_metadata(&mut builder, tensor.metadata()));
        tables.push(table::build_table(&mut builder, tensor.entry(), body.len(), empty, metadata));
    }
    let args = BundleArgs {
        tensors: Some(builder.create_vector(&tables)),
        metadata: table::build_metadata(&mut builder, &options.metadata),
    };
    let root = Bundle::create(&mut builder, &args);
    schema::finish_bundle_buffer(&mut builder, root);
    let built = builder.finished_data();
    options.limits.check_header(built.len())?;

    let mut reader = TableReader::new(crate::base::Storage::from(built).into(), options.limits);
    let (mut head, mut end, mut gaps) = (built.to_vec(), built.len(), Vec::new());
    for (table, body) in tables.iter().zip(&bodies) {
        let start = (end + OFFSET_LEN).next_multiple_of(ALIGNMENT);
        table::check_flatbuffer_len(start.saturating_add(body.len()))?;
        let position = built.len() as u64 - u64::from(table.value());
        let field = reader.field(position, schema::Tensor::VT_CELLS)?.unwrap_or_default() as usize;
        LittleEndian::write_u32(head.split_at_mut(field).1, (start - OFFSET_LEN - field) as u32);
        gaps.push(start - OFFSET_LEN - end);
        end = start + body.len();
    }
    out.put(Part::Ready(head.into()))?;
    gaps.into_iter().zip(bodies).try_for_each(|(gap, body)| {
        let before = [vec![0; gap], (body.len() as u32).to_le_bytes().into()].concat();
        out.put(Part::Ready(before.into())).and_then(|()| out.put_frame(body))
    })
}

/// Refuses a header that is too large before it is built.
fn check_size(tensors: &[LazyTensor<'_>], options: &EncodeOptions) -> Result<()> {
    let (mut tables, mut text, mut seen) =
        (1 + options.metadata.len(), metadata_bytes(&options.metadata), HashSet::new());
    for tensor in tensors {
        let has_extension = table::has_extension(tensor.entry());
        tables += 2 + usize::from(has_extension) + tensor.rank() + tensor.metadata().len();
        text += tensor.dim_names().chain([tensor.name()]).flatten().map(str::len).sum::<usize>();
        if seen.insert(std::ptr::from_ref(tensor.metadata())) {
            text += metadata_bytes(tensor.metadata());
        }
        if tables > MAX_TABLES {
            return Err(error!(
                LimitExceeded,
                "FlatBuffers verifiers take {MAX_TABLES} tables, and these {} tensors need more; split them, or write the format flatbuffer",
                tensors.len()
            ));
        }
        options.limits.check_tensor_list(text)?;
    }
    table::check_flatbuffer_len(text.saturating_add(128 * tables))
}
