//! Writes a segment for each tensor.

use std::io::Write;

use byteorder::{ByteOrder, LittleEndian};
use flatbuffers::FlatBufferBuilder;

use super::{DTYPES, DimOrder, HEADER_LEN, HEADER_MAGIC, IDENTIFIER, fb};
use crate::base::{EncodeOptions, Result, error};
use crate::codec::{Output, names};
use crate::lazy::LazyTensor;
use crate::tensor::{Body, MAX_FLATBUFFER_TEXT, Outgoing};

/// ExecuTorch's own.
const ALIGNMENT: usize = 128;
/// The header with its padding, which keeps the FlatBuffer aligned.
const INSERTED_LEN: usize = 48;
/// More than a tensor takes in the FlatBuffer, besides its name and its axes.
const ENTRY_BYTES: usize = 128;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let (start, head) = (out.len(), head(&tensors, options)?);
    out.write_all(&head)?;
    for (index, tensor) in tensors.iter().enumerate() {
        out.write_all(&vec![0; (out.len() - start).wrapping_neg() % ALIGNMENT])?;
        let body = tensor.transpose(&dim_order(tensor)).and_then(|own| own.body(false, options));
        if let Body::Fixed(elements) = body.map_err(|error| tensor.locate_as(index, error))? {
            out.put(elements)?;
        }
    }
    Ok(())
}

fn dim_order(tensor: &LazyTensor<'_>) -> Vec<usize> {
    match tensor.entry().rest() {
        Some(DimOrder(order)) if order.len() == tensor.rank() => order.clone(),
        _ => (0..tensor.rank()).collect(),
    }
}

fn head(tensors: &[LazyTensor<'_>], options: &EncodeOptions) -> Result<Vec<u8>> {
    let names = names::distinct(tensors, &[]);
    let most = tensors
        .iter()
        .zip(&names)
        .map(|(tensor, name)| ENTRY_BYTES + name.len() + 5 * tensor.rank());
    let most = most.fold(0, usize::saturating_add);
    options.limits.check_header(most)?;
    if most > MAX_FLATBUFFER_TEXT {
        return Err(error!(LimitExceeded, "the list of tensors is too large for a FlatBuffer"));
    }
    let (mut builder, mut segments, mut named, mut data_len) =
        (FlatBufferBuilder::new(), Vec::new(), Vec::new(), 0u64);
    for (index, (tensor, name)) in tensors.iter().zip(&names).enumerate() {
        let sizes =
            tensor.shape().iter().map(|len| i32::try_from(*len)).collect::<Result<Vec<_>, _>>();
        let sizes = sizes.map_err(|_| {
            tensor.locate_as(
                index,
                error!(WouldLoseData, "an axis of executorch is shorter than 2^31"),
            )
        })?;
        let layout = fb::LayoutArgs {
            scalar_type: tensor.dtype().code_in(DTYPES).unwrap_or_default(),
            sizes: Some(builder.create_vector(&sizes)),
            dim_order: Some(
                builder
                    .create_vector_from_iter(dim_order(tensor).into_iter().map(|axis| axis as u8)),
            ),
        };
        let (layout, key) =
            (Some(fb::Layout::create(&mut builder, &layout)), Some(builder.create_string(name)));
        named.push(fb::Named::create(
            &mut builder,
            &fb::NamedArgs { key, segment: index as u32, layout },
        ));
        let (offset, size) =
            (data_len.next_multiple_of(ALIGNMENT as u64), tensor.layout().byte_len() as u64);
        segments.push(fb::Segment::create(&mut builder, &fb::SegmentArgs { offset, size }));
        data_len = offset.saturating_add(size).min(i64::MAX as u64);
    }
    let (segments, named) =
        (Some(builder.create_vector(&segments)), Some(builder.create_vector(&named)));
    let root =
        fb::FlatTensor::create(&mut builder, &fb::FlatTensorArgs { version: 0, segments, named });
    builder.finish(root, Some(IDENTIFIER));

    // Only the offset of the root spans the header.
    let (root, rest) = builder.finished_data().split_at(8);
    let mut head = (LittleEndian::read_u32(root) + INSERTED_LEN as u32).to_le_bytes().to_vec();
    head.extend([IDENTIFIER.as_bytes(), HEADER_MAGIC, &(HEADER_LEN as u32).to_le_bytes()].concat());
    let flatbuffer_len = root.len() + rest.len();
    let data_start = (INSERTED_LEN + flatbuffer_len).next_multiple_of(ALIGNMENT);
    for field in [INSERTED_LEN as u64, flatbuffer_len as u64, data_start as u64, data_len] {
        head.extend(field.to_le_bytes());
    }
    head.resize(8 + INSERTED_LEN, 0);
    head.extend(rest);
    head.resize(data_start, 0);
    Ok(head)
}
