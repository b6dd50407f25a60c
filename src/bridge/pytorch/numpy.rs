//! numpy's arrays and scalars, whose elements lie in the pickle itself.

use byteorder::{ByteOrder, LittleEndian};
use half::f16;

use super::pickle::{Id, Object, Pickle, PickledBytes, Value, wrongly_described};
use crate::base::{Quoted, Result, error, stated_shape};
use crate::bridge::npy::descr::Descr;
use crate::bridge::npy::header::ArrayHeader;
use crate::codec::{Reading, Untaken};
use crate::lazy::LazyTensor;

/// What a pickle says of an array.
struct Described {
    dtype: Id,
    shape: Id,
    is_fortran: bool,
    /// The stored axis that each of the array's is, if they lie in neither usual order.
    axes: Option<Id>,
    data: Id,
}

impl Described {
    fn of(pickle: &Pickle<'_>, array: &Object) -> Option<Self> {
        // Protocol 5 gives all to one function.
        if let (Some([_, "_frombuffer"]), &[data, dtype, shape, order, ref axes @ ..]) =
            (pickle.maker(array), array.arguments.as_slice())
        {
            let (is_fortran, axes) = match (pickle.text(order)?, axes) {
                ("K", &[axes]) => (false, Some(axes)),
                (order @ ("C" | "F"), []) => (order == "F", None),
                _ => return None,
            };
            return Some(Self { dtype, shape, is_fortran, axes, data });
        }
        // The first is a version, which old releases leave out.
        let (&[_, shape, dtype, is_fortran, data] | &[shape, dtype, is_fortran, data]) =
            pickle.items(array.state?)?
        else {
            return None;
        };
        Some(Self { dtype, shape, is_fortran: pickle.int(is_fortran)? != 0, axes: None, data })
    }
}

pub(super) fn tensor<'a>(
    pickle: &Pickle<'a>,
    array: &Object,
    untaken: &mut Untaken,
    reading: &Reading,
) -> Result<LazyTensor<'a>> {
    let Described { dtype, shape, is_fortran, axes, data } = Described::of(pickle, array)
        .ok_or_else(|| error!(Unsupported, "it is a numpy array with a state of its own form"))?;
    let shape = stated_shape(pickle.per_axis(shape)?.into_iter())?;
    let header = ArrayHeader { descr: descr(pickle, dtype)?, shape, is_fortran };
    let mut entry = header.entry(&reading.options)?;
    if let Some(axes) = axes {
        let axes = pickle.per_axis(axes)?;
        if axes.len() != entry.rank() || !(0..axes.len()).all(|axis| axes.contains(&axis)) {
            return Err(wrongly_described());
        }
        entry.layout = entry.layout.permuted(&axes)?;
    }
    let data = PickledBytes::of(pickle, data).ok_or_else(wrongly_described)?;
    untaken.take(header.data_len(), 0, reading)?;
    header.tensor(entry, data.into_array_data(header.data_len())?)
}

/// The dtype and the bytes of a scalar, such as `numpy.int64(2)`.
pub(super) fn scalar<'a>(pickle: &Pickle<'a>, id: Id) -> Option<(Descr, PickledBytes<'a>)> {
    let object = pickle.object(id)?;
    let (["numpy", "scalar"], &[dtype, data]) =
        (pickle.maker(object)?, object.arguments.as_slice())
    else {
        return None;
    };
    descr(pickle, dtype).ok().zip(PickledBytes::of(pickle, data))
}

pub(super) enum Scalar {
    Bool(bool),
    Int(i128),
    F32(f32),
    F64(f64),
    Bytes(Vec<u8>),
    Text(String),
}

impl Scalar {
    /// A scalar is always saved in the byte order of its machine.
    pub fn of(descr: &Descr, bytes: Vec<u8>) -> Option<Self> {
        Some(match (descr.letter, bytes.len()) {
            _ if descr.is_big_endian => return None,
            ('b', 1) => Self::Bool(bytes != [0]),
            ('i', len @ 1..=8) => Self::Int(LittleEndian::read_int(&bytes, len).into()),
            ('u', len @ 1..=8) => Self::Int(LittleEndian::read_uint(&bytes, len).into()),
            ('f', 2) => Self::F32(f16::from_bits(LittleEndian::read_u16(&bytes)).to_f32()),
            ('f', 4) => Self::F32(LittleEndian::read_f32(&bytes)),
            ('f', 8) => Self::F64(LittleEndian::read_f64(&bytes)),
            ('S', _) => Self::Bytes(bytes),
            ('U', _) => {
                let codes = bytes.as_chunks().0.iter().map(|code| u32::from_le_bytes(*code));
                Self::Text(codes.map(char::from_u32).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

/// A dtype is made from a code such as `f4`. Its state has a version, the byte order, the shape of an
/// element, and the names of its fields.
fn descr(pickle: &Pickle<'_>, dtype: Id) -> Result<Descr> {
    let unsupported =
        |name| error!(Unsupported, "the numpy dtype {} is not supported", Quoted(name));
    let dtype = pickle.object(dtype).ok_or_else(wrongly_described)?;
    let code = match (pickle.maker(dtype), dtype.arguments.first()) {
        (Some(["numpy", "dtype"]), Some(code)) => *code,
        (maker, _) => return Err(unsupported(maker.map_or("", |[_, name]| name))),
    };
    if let Some([_, class]) = pickle.global(code) {
        return Err(unsupported(class));
    }
    let Some(&[_, order, subarray, fields, ..]) = dtype.state.and_then(|state| pickle.items(state))
    else {
        return Err(wrongly_described());
    };
    if ![subarray, fields].iter().all(|id| matches!(pickle.get(*id), Value::None)) {
        return Err(error!(Unsupported, "a structured numpy dtype is not supported"));
    }
    let (order, code) = pickle.text(order).zip(pickle.text(code)).ok_or_else(wrongly_described)?;
    Descr::parse(&format!("{order}{code}"))
}
