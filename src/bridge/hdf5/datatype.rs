//! The type and the shape of a dataset or an attribute.

use serde_json::{Map, Value};

use super::fields::{Fields, until_nul};
use super::{damaged, unsupported};
use crate::base::{PerAxis, Result, stated_shape};
use crate::bridge::array_data::swap_bytes;
use crate::dtype::DType;
use crate::kernels::number::{Number, Real};
use crate::tensor::meaning::spell;

const MAX_RANK: usize = 32;
/// No type that we read has more levels than an array of enums of integers.
const MAX_DEPTH: usize = 3;
/// Each float with the bits of its exponent and of its mantissa.
const FLOATS: [(DType, u64, u64); 4] =
    [(DType::F16, 5, 10), (DType::BF16, 8, 7), (DType::F32, 8, 23), (DType::F64, 11, 52)];
/// How h5py, MATLAB and others name the parts of a complex number.
const PARTS: [[&str; 2]; 3] = [["r", "i"], ["real", "imag"], ["re", "im"]];

#[derive(Clone)]
pub(super) struct Datatype {
    pub class: Class,
    /// The bytes of one element.
    pub width: usize,
    pub is_big_endian: bool,
    /// The type may be an array of such elements, whose axes then follow the dataset's.
    pub axes: PerAxis<usize>,
    /// The names of an enum's values, as JSON.
    pub names: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Number(DType),
    /// A string or binary element.
    Text(DType, Padding),
    /// The same, which lies in the global heap.
    HeapText(DType),
    Opaque,
    /// The address of an object.
    Reference,
    /// Any number of those, which lie in the global heap.
    References,
}

impl Class {
    /// The dtype of such elements, if a tensor can have them.
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Number(dtype) | Self::Text(dtype, _) | Self::HeapText(dtype) => Some(dtype),
            Self::Opaque | Self::Reference | Self::References => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    AfterNul,
    Nuls,
    Spaces,
}

impl Padding {
    pub fn strip(self, text: &[u8]) -> &[u8] {
        let pad = match self {
            Self::AfterNul => return until_nul(text),
            Self::Nuls => 0,
            Self::Spaces => b' ',
        };
        let last = text.iter().rposition(|byte| ![0, pad].contains(byte));
        text.split_at(last.map_or(0, |last| last + 1)).0
    }
}

impl Datatype {
    pub fn read(mut fields: Fields) -> Result<Self> {
        Self::read_nested(&mut fields, MAX_DEPTH)
    }

    fn plain(class: Class, width: usize, is_big_endian: bool) -> Self {
        Self { class, width, is_big_endian, axes: PerAxis::new(), names: None }
    }

    fn read_nested(fields: &mut Fields, depth: usize) -> Result<Self> {
        let (first, flags, width) = (fields.byte()?, fields.number(3)?, fields.small(4)?);
        let depth = depth.checked_sub(1).ok_or_else(|| unsupported("a nested datatype"))?;
        let (version, is_big_endian) = (first >> 4, flags & 1 != 0);
        let text = |encoding: u64| if encoding & 15 == 0 { DType::Binary } else { DType::String };
        let of_class = |class| Ok(Self::plain(class, width, false));
        let of_number = |dtype| Self::plain(Class::Number(dtype), width, is_big_endian);
        let own = match first & 15 {
            _ if width == 0 => Err(damaged("its datatype")),
            class @ (0 | 4) => integer(fields, width, class == 0 && flags & 8 != 0).map(of_number),
            1 => float(fields, width, flags).map(of_number),
            2 => Err(unsupported("a datatype of times")),
            3 => of_class(Class::Text(
                text(flags >> 4),
                match flags & 15 {
                    0 => Padding::AfterNul,
                    1 => Padding::Nuls,
                    _ => Padding::Spaces,
                },
            )),
            5 => of_class(Class::Opaque),
            6 => Self::read_compound(fields, version, flags & 0xffff, width, depth),
            7 if flags & 15 == 0 => of_class(Class::Reference),
            7 => Err(unsupported("a datatype of references")),
            8 => Self::read_nested(fields, depth)?.with_names(fields, version, flags & 0xffff),
            9 if flags & 15 == 1 => of_class(Class::HeapText(text(flags >> 8))),
            9 if Self::read_nested(fields, depth)?.class == Class::Reference => {
                of_class(Class::References)
            }
            9 => Err(unsupported("a datatype of lists that differ in length")),
            10 => {
                let (rank, is_old) = (fields.small(1)?, usize::from(version < 3));
                fields.skip(3 * is_old)?;
                let axes: PerAxis<_> = (0..rank).map(|_| fields.small(4)).collect::<Result<_>>()?;
                let item = Self::read_nested(fields.skip(4 * rank * is_old)?, depth)?;
                Ok(Self { axes: axes.into_iter().chain(item.axes).collect(), ..item })
            }
            11 if flags & 7 == 1 => Self::read_nested(fields, depth)?.paired(),
            class => Err(unsupported(format_args!("the class {class} of datatypes"))),
        }?;
        let is_sound = own.byte_len() == width && own.axes.len() <= MAX_RANK;
        if is_sound { Ok(own) } else { Err(damaged("its datatype")) }
    }

    /// The bytes of one value, with all its elements.
    pub fn byte_len(&self) -> usize {
        self.axes.iter().fold(self.width, |bytes, len| bytes.saturating_mul(*len))
    }

    /// Only a complex number is supported.
    fn read_compound(
        fields: &mut Fields,
        version: u8,
        count: u64,
        width: usize,
        depth: usize,
    ) -> Result<Self> {
        let refusal = || unsupported("a compound datatype");
        if count != 2 || ![8, 16].contains(&width) {
            return Err(refusal());
        }
        let mut member = |offset: usize| {
            let name = fields.name(if version < 3 { 8 } else { 1 })?.to_lowercase();
            let is_in_place = fields.small(if version < 3 { 4 } else { 1 })? == offset;
            let has_axes = version == 1 && fields.take(28)?.first() != Some(&0);
            let part = Self::read_nested(fields, depth)?;
            let is_part = is_in_place && !has_axes && part.width == width / 2;
            if is_part { Ok((name, part.paired()?)) } else { Err(refusal()) }
        };
        let ((real, own), (imaginary, other)) = (member(0)?, member(width / 2)?);
        let is_complex = PARTS.contains(&[real.as_str(), imaginary.as_str()])
            && own.is_big_endian == other.is_big_endian;
        if is_complex { Ok(own) } else { Err(refusal()) }
    }

    fn paired(self) -> Result<Self> {
        let dtype = match self.class {
            Class::Number(DType::F32) if self.axes.is_empty() => DType::Complex64,
            Class::Number(DType::F64) if self.axes.is_empty() => DType::Complex128,
            _ => return Err(unsupported("a compound datatype")),
        };
        Ok(Self::plain(Class::Number(dtype), 2 * self.width, self.is_big_endian))
    }

    /// An enum of these integers. h5py stores bools as one.
    fn with_names(self, fields: &mut Fields, version: u8, count: u64) -> Result<Self> {
        let alignment = if version < 3 { 8 } else { 1 };
        let names: Vec<String> =
            (0..count).map(|_| fields.name(alignment)).collect::<Result<_>>()?;
        let mut values = Map::new();
        for name in names {
            let value = self.numbers(&fields.take(self.width)?).pop().map(spell);
            values.insert(name, value.and_then(|text| text.parse().ok()).unwrap_or_default());
        }
        Ok(match Value::from(values).to_string().as_str() {
            r#"{"FALSE":0,"TRUE":1}"# if self.width == 1 => {
                Self::plain(Class::Number(DType::Bool), 1, false)
            }
            names => Self { names: Some(names.into()), ..self },
        })
    }

    /// The values of stored numbers. A complex one gives two.
    pub fn numbers(&self, stored: &[u8]) -> Vec<Number> {
        let dtype = match self.class {
            Class::Number(DType::Complex64) => DType::F32,
            Class::Number(DType::Complex128) => DType::F64,
            Class::Number(dtype) => dtype,
            _ => return Vec::new(),
        };
        let (Some(real), Some(width)) = (Real::of(dtype), dtype.width()) else { return Vec::new() };
        let mut elements = stored.to_vec();
        if self.is_big_endian {
            swap_bytes(dtype, &mut elements);
        }
        elements.chunks_exact(width).map(|element| real.read(element)).collect()
    }
}

fn integer(fields: &mut Fields, width: usize, is_signed: bool) -> Result<DType> {
    use DType::*;
    let (offset, bits) = (fields.small(2)?, fields.small(2)?);
    let all = if is_signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
    let own = all
        .into_iter()
        .find(|dtype| dtype.width() == Some(width) && (offset, bits) == (0, 8 * width));
    own.ok_or_else(|| unsupported(format_args!("an integer of {bits} bits in {width} bytes")))
}

fn float(fields: &mut Fields, width: usize, flags: u64) -> Result<DType> {
    // The offset and the bits of all of it, of the exponent and of the mantissa, and then the bias.
    let stated: Vec<u64> =
        [2, 2, 1, 1, 1, 1, 4].into_iter().map(|len| fields.number(len)).collect::<Result<_>>()?;
    let is_stated = |&(dtype, exponent, mantissa): &(DType, u64, u64)| {
        let sign = exponent + mantissa;
        // The leading one is implied, and the bytes are in no order of a VAX.
        dtype.width() == Some(width)
            && flags & 0xff70 == sign << 8 | 0x20
            && stated == [0, sign + 1, mantissa, exponent, 0, mantissa, (1 << (exponent - 1)) - 1]
    };
    let own = FLOATS.into_iter().find(is_stated).map(|(dtype, ..)| dtype);
    own.ok_or_else(|| unsupported(format_args!("this kind of float of {width} bytes")))
}

pub(super) struct Dataspace {
    pub shape: PerAxis<usize>,
    /// How long each axis may become, unless it is unlimited.
    pub limits: PerAxis<Option<u64>>,
}

impl Dataspace {
    /// It gives `None` for the null dataspace, which has not even a shape.
    pub fn read(mut fields: Fields) -> Result<Option<Self>> {
        let (version, rank, flags) = (fields.byte()?, fields.small(1)?, fields.byte()?);
        match (version, fields.byte()?) {
            _ if rank > MAX_RANK => return Err(damaged("its shape")),
            (1, _) => _ = fields.skip(4)?,
            (2, 0 | 1) => {}
            (2, 2) => return Ok(None),
            _ => return Err(damaged("its shape")),
        }
        let lens: PerAxis<u64> = (0..rank).map(|_| fields.length()).collect::<Result<_>>()?;
        let limit = |len: &u64| match if flags & 1 != 0 { fields.limit()? } else { Some(*len) } {
            Some(most) if most < *len => Err(damaged("its shape")),
            limit => Ok(limit),
        };
        let limits = lens.iter().map(limit).collect::<Result<_>>()?;
        Ok(Some(Self { shape: stated_shape(lens.into_iter())?, limits }))
    }
}
