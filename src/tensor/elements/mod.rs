//! The validated elements of a tensor, in the form in which they arrived.

mod bools;
mod variable;
pub(crate) mod varint;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use bools::Bools;
pub(crate) use variable::{ElementsBuilder, Mark, RawElement, VariableElements};

use crate::base::{Result, Storage};
use crate::dtype::DType;

#[derive(Clone)]
pub(crate) enum Elements<'a> {
    /// Exactly the span of the layout. An element narrower than a byte has 0 for its other bits.
    Plain(Storage<'a>),
    /// Exactly the span of the layout.
    Bools(Bools<'a>),
    /// Always in row-major order.
    Variable(Arc<VariableElements<'a>>),
}

/// Elements by the one difference that matters to a format.
pub(crate) enum Payload<'c, 'a> {
    Fixed(&'c Storage<'a>),
    Variable(&'c Arc<VariableElements<'a>>),
}

impl<'a> Elements<'a> {
    #[inline(always)]
    pub fn fixed(dtype: DType, storage: Storage<'a>) -> Result<Self> {
        Ok(match dtype.mask() {
            Some(mask) => Self::Plain(masked(storage, mask)?),
            None if dtype == DType::Bool => Self::Bools(Bools::new(storage)?),
            None => Self::Plain(storage),
        })
    }

    /// One string or binary element, which shares these bytes.
    pub fn single(bytes: Storage<'a>, dtype: DType) -> Result<Self> {
        Ok(Self::Variable(Arc::new(VariableElements::single(bytes, dtype)?)))
    }

    /// The fixed-width elements in this range of bytes. Elements of variable length can only be taken all together.
    pub fn narrow(self, range: Range<usize>) -> Option<Self> {
        match self {
            Self::Plain(storage) => storage.narrow(range).map(Self::Plain),
            Self::Bools(bools) => bools.narrow(range).map(Self::Bools),
            Self::Variable(elements) => {
                (range == (0..elements.count())).then_some(Self::Variable(elements))
            }
        }
    }

    #[inline]
    pub fn payload(&self) -> Payload<'_, 'a> {
        match self {
            Self::Plain(storage) => Payload::Fixed(storage),
            Self::Bools(bools) => Payload::Fixed(bools.storage()),
            Self::Variable(elements) => Payload::Variable(elements),
        }
    }

    pub fn into_owned(self) -> Elements<'static> {
        match self {
            Self::Plain(storage) => Elements::Plain(storage.into_owned()),
            Self::Bools(bools) => Elements::Bools(bools.into_owned()),
            Self::Variable(elements) => Elements::Variable(Arc::new(elements.owned())),
        }
    }
}

/// Makes stored bytes valid elements, as [`Elements::fixed`] does.
pub(crate) fn normalise(dtype: DType, bytes: &mut [u8]) {
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    } else if let Some(mask) = dtype.mask() {
        bytes.iter_mut().for_each(|byte| *byte &= mask);
    }
}

/// The bytes are copied only if one of them has another bit set.
fn masked(storage: Storage<'_>, mask: u8) -> Result<Storage<'_>> {
    if bools::all_bits(storage.bytes()) & !mask == 0 {
        return Ok(storage);
    }
    Storage::filled(storage.len(), |out| {
        out.iter_mut().zip(storage.bytes()).for_each(|(out, byte)| *out = byte & mask);
        Ok(())
    })
}
