//! The compact wire format of Decthings: a type tag, a rank, a varint for each dimension, and the
//! elements in row-major order.
//!
//! It has the ten common number types, bool, strings, binary and [media](crate::options::MediaTags), and no
//! place for any name. Its elements are often misaligned, so read them with
//! [`to_array`](crate::Tensor::to_array), or through a [`stream`](crate::stream), which aligns them.
//!
//! ```
//! use tensorwire::{Tensor, bridge::compact, ndarray::array};
//!
//! let bytes = compact::encode(&Tensor::try_from(array![1u16, 2])?)?.to_vec()?;
//! assert_eq!(bytes, [8, 1, 2, 1, 0, 2, 0]);
//! assert_eq!(compact::decode(&bytes)?.to_array::<u16>()?, array![1, 2].into_dyn());
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod dialect;
mod shortcut;

use crate::base::{EncodeOptions, Layout, Limits, MediaTags, PerAxis, Result, Storage, error};
use crate::codec::wire::{self, Description, Header, Step};
use crate::codec::{Holds, Spec, verbs};
use crate::dtype::DType;
use crate::tensor::elements::{VariableElements, varint};
use crate::tensor::{Body, Entry, Frame, Outgoing};

pub(crate) static SPEC: Spec = Spec {
    name: "compact",
    extensions: &["compact"],
    media_type: "application/x-compact",
    holds: Holds { dtype: |dtype| dtype.code_in(TAGS).is_some(), ..Holds::ELEMENTS },
    open: |input, _| wire::open(input, parse_header),
    write: wire::write_each!(encode_one),
    parse_header: Some(parse_header),
    ..Spec::DEFAULTS
};

const TAGS: &[(DType, u8)] = &[
    (DType::F32, 1),
    (DType::F64, 2),
    (DType::I8, 3),
    (DType::I16, 4),
    (DType::I32, 5),
    (DType::I64, 6),
    (DType::U8, 7),
    (DType::U16, 8),
    (DType::U32, 9),
    (DType::U64, 10),
    (DType::String, 11),
    (DType::Binary, 12),
    (DType::Bool, 13),
    (DType::Image, 14),
    (DType::Audio, 15),
    (DType::Video, 16),
];

verbs!(shortcut::decode, shortcut::encode);

fn parse_header(bytes: &[u8], limits: &Limits) -> Result<Step> {
    let [tag, rank, rest @ ..] = bytes else { return Ok(Step::Need(2)) };
    let dtype = DType::with_code(tag, TAGS)
        .ok_or_else(|| error!(Malformed, "unknown type tag {tag}").at_byte(0))?;
    let rank = usize::from(*rank);

    // The dimensions, and then the total of variable-length elements.
    let varints = rank + usize::from(dtype.width().is_none());
    let (mut rest, mut shape, mut total) = (rest, PerAxis::new(), None);
    for index in 0..varints {
        let start = bytes.len() - rest.len();
        let Some((value, after)) = varint::split(rest) else {
            let this_one = rest.first().map_or(1, |first| varint::len_from_marker(*first));
            return Ok(Step::Need(start + this_one + (varints - index - 1)));
        };
        // What a usize can't hold overflows the shape or a limit.
        let value = usize::try_from(value).unwrap_or(usize::MAX);
        if index < rank {
            shape.push(value)
        } else {
            total = Some(value)
        }
        rest = after;
    }
    let len = bytes.len() - rest.len();
    limits.check_header(len)?;

    let layout = Layout::row_major(shape, dtype.width().unwrap_or(1))?;
    let body_len = total.unwrap_or(layout.byte_len());
    if body_len < layout.element_count() {
        let elements = layout.element_count();
        return Err(error!(Malformed, "{elements} elements can't fit a total of {body_len} bytes")
            .at_byte(len));
    }
    let entry = Entry { dtype, layout, labels: None };
    let description = Ok(Description { entry, data: 0..body_len, counted_len: body_len, unpack });
    Ok(Step::Header(Header { len, body_len, padding: 0, description }))
}

fn unpack<'a>(
    data: Storage<'a>,
    layout: &Layout,
    dtype: DType,
    stated: Option<MediaTags>,
) -> Result<VariableElements<'a>> {
    let tags = dtype.is_media().then(|| dialect::for_reading(data.bytes(), stated)).transpose()?;
    VariableElements::from_lengths(data, layout, dtype, tags)
}

fn encode_one<'a>(tensor: &impl Outgoing<'a>, options: &EncodeOptions) -> Result<Frame<'a>> {
    let Entry { dtype, layout, .. } = tensor.entry();
    let tag = dtype.code_in(TAGS).ok_or_else(|| SPEC.no_such_dtype(*dtype))?;
    let mut frame = Frame::new();
    let elements = match tensor.body(false, options)? {
        Body::Fixed(elements) => elements,
        Body::Variable(elements) => {
            let tags = dtype
                .is_media()
                .then(|| dialect::for_writing(&elements, layout, options, &mut frame));
            elements.to_lengths(tags.transpose()?)
        }
    };
    let total = dtype.width().is_none().then_some(elements.len());
    let mut head = Vec::with_capacity(2 + varint::MAX_LEN * (layout.shape().len() + 1));
    head.extend([tag, layout.shape().len() as u8]);
    for value in layout.shape().iter().chain(&total) {
        let (bytes, len) = varint::encode(*value);
        head.extend(bytes.to_le_bytes().iter().take(len));
    }
    frame.set_head(head);
    frame.push(elements);
    Ok(frame)
}
