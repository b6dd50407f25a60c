//! One tensor's elements in row-major order, and nothing else.
//!
//! Reading needs [`DecodeOptions::input_dtype`](crate::DecodeOptions::input_dtype), and takes a shape, an
//! offset and a byte order. Writing gives a warning with the dtype and the shape that read it back.
//!
//! ```
//! use tensorwire::{DType, DecodeOptions, bridge::raw};
//!
//! let options = DecodeOptions::new().input_dtype(DType::U16).input_shape(&[-1, 2]);
//! assert_eq!(raw::decode_all(&[1, 0, 2, 0], &options).single()?.shape(), [1, 2]);
//! # Ok::<(), tensorwire::Error>(())
//! ```

use super::array_data::numbers;
use crate::base::{EncodeOptions, Endian, Remedy, Result, WarningKind, error, to_usize};
use crate::codec::{Container, Count, Holds, Input, Listing, Member, Output, Reading, Spec, verbs};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Body, Entry, Outgoing};

pub(crate) static SPEC: Spec = Spec {
    name: "raw",
    extensions: &["raw"],
    media_type: "application/x-tensor-raw",
    holds: Holds { dtype: has_dtype, tensors: Count::One, ..Holds::ELEMENTS },
    open,
    write,
    ..Spec::DEFAULTS
};

verbs!();

/// Nothing would say whether elements of less than a byte are packed.
fn has_dtype(dtype: DType) -> bool {
    dtype.bits().is_some_and(|bits| bits >= 8)
}

fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let options = &reading.options;
    let dtype: DType = match options.input_dtype {
        Some(name) => name.parse()?,
        None => {
            let error = error!(InvalidArgument, "raw bytes don't say what they hold");
            return Err(error.with_remedy(Remedy::StateInputDType));
        }
    };
    let width = dtype.width().filter(|_| has_dtype(dtype));
    let width = width.ok_or_else(|| error!(InvalidArgument, "raw has no dtype {dtype}"))?;
    input.skip(options.input_offset)?;
    let data = input.into_rest()?;
    let (len, sizes) = (to_usize(data.len()), options.input_shape.as_deref().unwrap_or(&[-1]));
    let flat = numbers(
        Entry::new(dtype, [len / width][..].into())?,
        data,
        options.input_endian == Endian::Big,
    )?;
    let tensor = flat.reshape(sizes).ok().filter(|_| len.is_multiple_of(width));
    let tensor = tensor.ok_or_else(|| {
        error!(InvalidArgument, "its {len} bytes are not the elements of {dtype} {sizes:?}")
    })?;
    Ok(Container::new(Listing::new(vec![Member::default()], move |_, _| Ok(tensor.clone()))))
}

fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    for tensor in tensors {
        let sizes = Vec::from_iter(tensor.shape().iter().map(usize::to_string));
        let shape = if sizes.is_empty() { "[]".into() } else { sizes.join(",") };
        out.warnings.add_about(WarningKind::HeaderLeftOut, [tensor.dtype().name(), &shape]);
        if let Body::Fixed(elements) = tensor.body(false, options)? {
            out.put(elements)?;
        }
    }
    Ok(())
}
