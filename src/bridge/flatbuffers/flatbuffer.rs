//! Arrow's `Tensor` table with no IPC message around it, for consumers that have only generated
//! code: a size-prefixed root, and its body at the next multiple of 64 bytes.
//!
//! It holds all that [`arrow_tensor`](super::arrow_tensor) does. For a transport with two buffers,
//! [`encode_parts`] and [`decode_parts`] keep a plain root and its body apart.
//!
//! ```
//! use tensorwire::{DecodeOptions, EncodeOptions, Tensor, bridge::flatbuffer, ndarray::array};
//!
//! let tensor = Tensor::try_from(array![1u8, 2, 3])?.with_name("counts");
//! let (header, body) = flatbuffer::encode_parts(&tensor, &EncodeOptions::new())?;
//! let body = body.to_vec()?;
//! assert_eq!(body, [1, 2, 3]);
//! assert_eq!(flatbuffer::decode_parts(&header, body, &DecodeOptions::new())?, tensor);
//! # Ok::<(), tensorwire::Error>(())
//! ```

use byteorder::{ByteOrder, LittleEndian};

use super::{schema, table};
use crate::base::{DecodeOptions, EncodeOptions, Limits, Remedy, Result, Storage};
use crate::codec::wire::{self, Header, Step};
use crate::codec::{Spec, verbs};
use crate::tensor::{Frame, Outgoing, Part, Tensor};

pub(crate) static SPEC: Spec = Spec {
    name: "flatbuffer",
    extensions: &["fb"],
    media_type: "application/x-flatbuffer",
    open: |input, _| wire::open(input, parse_header),
    write: wire::write_each!(encode_one),
    parse_header: Some(parse_header),
    ..Spec::DEFAULTS
};

const PREFIX_LEN: usize = 4;
const BODY_ALIGNMENT: usize = 64;

verbs!(|input| wire::decode(&SPEC, input, parse_header), |tensor| encode_one(
    tensor,
    &EncodeOptions::new()
));

/// Decodes a plain `Tensor` root, which has no size prefix, and its body. Of the options, only the
/// limits apply.
///
/// # Errors
///
/// Those of [decoding](crate::bridge#errors).
pub fn decode_parts<'a>(
    header: &[u8],
    body: impl Into<Storage<'a>>,
    options: &DecodeOptions,
) -> Result<Tensor<'a>> {
    options.limits.check_header(header.len())?;
    let root = flatbuffers::root_with_opts::<schema::Tensor<'_>>(
        &table::verifier_options(header.len()),
        header,
    )
    .map_err(|cause| table::invalid(&cause, 0))?;
    let data_end = table::data_range(root)?.end;
    let description = wire::accept(table::describe_head(root, None, data_end), &options.limits)
        .map_err(|error| error.without_remedy(Remedy::SkipUnsupported))?;
    description.into_tensor(body.into().slice(0, data_end)?, 0, options)
}

/// Encodes a plain `Tensor` root, which has no size prefix, and its body, which has no padding.
///
/// # Errors
///
/// Those of [encoding](crate::bridge#errors).
pub fn encode_parts<'a>(
    tensor: &Tensor<'a>,
    options: &EncodeOptions,
) -> Result<(Vec<u8>, Frame<'a>)> {
    let body = table::body(tensor, options)?;
    let header = table::build_head(tensor.entry(), body.len(), options, |builder, root| {
        builder.finish_minimal(root);
        builder.finished_data().to_vec()
    })?;
    Ok((header, body))
}

fn parse_header(bytes: &[u8], limits: &Limits) -> Result<Step> {
    let Some(size) = bytes.get(..PREFIX_LEN).map(LittleEndian::read_u32) else {
        return Ok(Step::Need(PREFIX_LEN));
    };
    limits.check_header(size as usize).map_err(|error| error.at_byte(0))?;
    let root_end = PREFIX_LEN.saturating_add(size as usize);
    let len = root_end.checked_next_multiple_of(BODY_ALIGNMENT).unwrap_or(usize::MAX);
    let Some(root) = bytes.get(..len).and_then(|header| header.get(..root_end)) else {
        return Ok(Step::Need(len));
    };
    let root = flatbuffers::size_prefixed_root_with_opts::<schema::Tensor<'_>>(
        &table::verifier_options(len),
        root,
    )
    .map_err(|cause| table::invalid(&cause, 0))?;
    let body_len = table::data_range(root)?.end;
    let description = table::describe_head(root, None, body_len);
    let padding = Part::padding_after(body_len).len();
    Ok(Step::Header(Header { len, body_len, padding, description }))
}

fn encode_one<'a>(tensor: &impl Outgoing<'a>, options: &EncodeOptions) -> Result<Frame<'a>> {
    let mut frame = table::body(tensor, options)?;
    let head = table::build_head(tensor.entry(), frame.len(), options, |builder, root| {
        builder.finish_size_prefixed(root, None);
        let mut head = builder.finished_data().to_vec();
        head.resize(head.len().next_multiple_of(BODY_ALIGNMENT), 0);
        head
    })?;
    frame.push(Part::padding_after(frame.len()));
    frame.set_head(head);
    Ok(frame)
}
