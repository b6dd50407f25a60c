//! numpy's `.npy`: one array of bools, integers, f16 to f64, complex numbers, strings or bytes, in
//! row- or column-major order, with no place for any name.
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

mod header;
mod text;

use npyz::{Endianness, Order, TypeChar};

use super::shared::{Spec, loss, single_tensor_verbs};
use crate::base::error::{Result, error};
use crate::base::layout::{Layout, MemoryOrder};
use crate::base::limits::Limits;
use crate::base::options::{DecodeOptions, EncodeOptions};
use crate::base::storage::Storage;
use crate::codec::tensors::Tensors;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::cells::Payload;
use crate::tensor::frame::{Frame, Part};

pub(crate) const SPEC: Spec = Spec {
    name: "npy",
    extensions: &["npy"],
    has_signature: |bytes| bytes.starts_with(header::MAGIC),
    parse_header: None,
};

/// With its width, the letter tells the dtype.
const LETTERS: &[(DType, TypeChar)] = &[
    (DType::F16, TypeChar::Float),
    (DType::F32, TypeChar::Float),
    (DType::F64, TypeChar::Float),
    (DType::I8, TypeChar::Int),
    (DType::I16, TypeChar::Int),
    (DType::I32, TypeChar::Int),
    (DType::I64, TypeChar::Int),
    (DType::U8, TypeChar::Uint),
    (DType::U16, TypeChar::Uint),
    (DType::U32, TypeChar::Uint),
    (DType::U64, TypeChar::Uint),
    (DType::Complex64, TypeChar::Complex),
    (DType::Complex128, TypeChar::Complex),
    (DType::Bool, TypeChar::Bool),
    (DType::String, TypeChar::UnicodeStr),
    (DType::Binary, TypeChar::ByteStr),
];

single_tensor_verbs!();

/// Decodes the one tensor of a file. Little-endian numbers share its bytes.
///
/// # Errors
///
/// The iterator gives those of [decoding](crate::bridge#errors). Pickled, structured, time and
/// long double arrays are unsupported.
pub fn decode_all<'a>(input: impl Into<Storage<'a>>, options: &DecodeOptions) -> Tensors<'a> {
    Tensors::new([read(input.into(), &options.limits)].into_iter(), options)
}

fn read<'a>(input: Storage<'a>, limits: &Limits) -> Result<Tensor<'a>> {
    let header::Header { len, descr, shape, order } = header::read(input.bytes(), limits)?;
    let width = descr.num_bytes().unwrap_or(usize::MAX);
    let fits = |(dtype, letter): &&(DType, TypeChar)| {
        *letter == descr.type_char() && dtype.width().is_none_or(|own| own == width)
    };
    let Some(&(dtype, _)) = LETTERS.iter().find(fits) else {
        return Err(error!(Unsupported, "the numpy dtype '{descr}' is not supported"));
    };

    let layout = match order {
        Order::C => Layout::row_major(shape, dtype.width().unwrap_or(1))?,
        Order::Fortran => {
            let reversed: Vec<usize> = (0..shape.len()).rev().collect();
            let stored = shape.into_iter().rev().collect();
            Layout::row_major(stored, dtype.width().unwrap_or(1))?.permuted(&reversed)?
        }
    };
    let data_len = layout.cells().saturating_mul(width);
    limits.check_tensor(data_len)?;
    let mut data = input.clone().claim(len, data_len)?;
    if len + data_len < input.len() {
        return Err(error!(Malformed, "bytes follow the array").at_byte(len + data_len));
    }

    if descr.endianness() == Endianness::Big {
        data = swapped(data, descr.type_char(), width)?;
    }
    match dtype.width() {
        Some(_) => Tensor::fixed(dtype, layout, data),
        None => text::unpad(data.bytes(), width, dtype, layout, limits),
    }
}

fn swapped(data: Storage<'_>, letter: TypeChar, width: usize) -> Result<Storage<'_>> {
    let unit = match letter {
        TypeChar::ByteStr => return Ok(data),
        TypeChar::UnicodeStr => size_of::<char>(),
        TypeChar::Complex => width / 2,
        _ => width,
    };
    Storage::filled(data.len(), |out| {
        out.copy_from_slice(data.bytes());
        out.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        Ok(())
    })
}

/// Encodes exactly one tensor. A column-major one is written as it lies.
///
/// # Errors
///
/// Those of [encoding](crate::bridge#errors). A string or binary cell that ends with a NUL would
/// lose it, and so is refused.
pub fn encode_all<'a>(tensors: &[Tensor<'a>], options: &EncodeOptions) -> Result<Frame<'a>> {
    loss::encode_only(SPEC.name, tensors, |tensor| {
        let dtype = tensor.dtype();
        let letter = dtype.code_in(LETTERS).ok_or_else(|| loss::no_such_dtype(SPEC.name, dtype))?;
        loss::refuse_dim_names(SPEC.name, tensor)?;
        let order = if tensor.memory_order() == MemoryOrder::ColumnMajor {
            Order::Fortran
        } else {
            Order::C
        };
        let width = tensor.layout().width();
        let (size, cells) = match tensor.payload() {
            Payload::Fixed(storage) if order == Order::Fortran => {
                (width, Part::Ready(storage.clone()))
            }
            Payload::Fixed(storage) => (width, tensor.row_major(storage, options)?),
            Payload::Variable(cells) => text::pad(cells, tensor, &options.limits)?,
        };
        let mut frame = Frame::new();
        frame.set_head(header::write(letter, size, tensor.shape(), order)?);
        frame.push(cells);
        loss::note_labels_left_out(tensor, &mut frame);
        Ok(frame)
    })
}
