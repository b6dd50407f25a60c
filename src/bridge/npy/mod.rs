//! numpy's `.npy`: one array of bools, integers, f16 to f64, complex numbers, strings or bytes, in
//! row- or column-major order, with no place for any name.
//!
//! Little-endian numbers share the input's bytes, and a column-major tensor is written as it lies.
//! Arrays that were saved to one file in turn are all read. Pickled, structured, time and long
//! double arrays are unsupported. A string or binary element that ends with a NUL would lose it, and
//! so is refused.
//!
//! ```
//! use tensorwire::{Tensor, bridge::npy, ndarray::array};
//!
//! let tensor = Tensor::try_from(array![[1i64, 2], [3, 4]])?;
//! let file = npy::encode(&tensor)?.to_vec()?;
//! assert!(file.starts_with(b"\x93NUMPY"));
//! assert_eq!(npy::decode(file)?, tensor);
//! # Ok::<(), tensorwire::Error>(())
//! ```

pub(super) mod descr;
pub(super) mod header;
pub(super) mod read;
mod text;

use crate::base::{EncodeOptions, MemoryOrder, Result, WarningKind};
use crate::codec::{Count, Holds, Output, Spec, verbs};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Body, Frame, Outgoing};

pub(crate) static SPEC: Spec = Spec {
    name: "npy",
    extensions: &["npy"],
    media_type: "application/x-npy",
    has_signature: |bytes| bytes.starts_with(header::MAGIC),
    holds: Holds { dtype: has_dtype, tensors: Count::One, ..Holds::ELEMENTS },
    open: read::open,
    write,
    ..Spec::DEFAULTS
};

const NUMPY_MAX_RANK: usize = 64;

/// With its width, the letter tells the dtype.
const LETTERS: &[(DType, char)] = &[
    (DType::F16, 'f'),
    (DType::F32, 'f'),
    (DType::F64, 'f'),
    (DType::I8, 'i'),
    (DType::I16, 'i'),
    (DType::I32, 'i'),
    (DType::I64, 'i'),
    (DType::U8, 'u'),
    (DType::U16, 'u'),
    (DType::U32, 'u'),
    (DType::U64, 'u'),
    (DType::Complex64, 'c'),
    (DType::Complex128, 'c'),
    (DType::Bool, 'b'),
    (DType::String, 'U'),
    (DType::Binary, 'S'),
];

verbs!();

pub(super) fn has_dtype(dtype: DType) -> bool {
    dtype.code_in(LETTERS).is_some()
}

fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    tensors.iter().try_for_each(|tensor| out.put_frame(encode_one(tensor, options)?))
}

pub(super) fn encode_one<'a>(
    tensor: &LazyTensor<'a>,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let dtype = tensor.dtype();
    let letter = dtype.code_in(LETTERS).ok_or_else(|| SPEC.no_such_dtype(dtype))?;
    let is_fortran = tensor.memory_order() == MemoryOrder::ColumnMajor;
    let (size, elements) = match tensor.body(is_fortran, options)? {
        Body::Fixed(elements) => (tensor.layout().width(), elements),
        Body::Variable(elements) => text::pad(elements, tensor.entry(), &options.limits)?,
    };
    let mut frame = Frame::new();
    frame.set_head(header::write(letter, size, tensor.shape(), is_fortran));
    frame.push(elements);
    if tensor.rank() > NUMPY_MAX_RANK {
        frame.warnings_mut().add(WarningKind::RankOverNumpy);
    }
    Ok(frame)
}
