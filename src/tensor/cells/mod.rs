//! The validated cells of a tensor, in the form in which they arrived.

mod bools;
mod variable;
pub(crate) mod varint;

use std::sync::Arc;

pub(crate) use bools::Bools;
pub(crate) use variable::{RawCell, VariableCells};

use crate::base::storage::Storage;

#[derive(Clone)]
pub(crate) enum Cells<'a> {
    /// Exactly the span of the layout. Any bits are a valid cell.
    Plain(Storage<'a>),
    /// Exactly the span of the layout.
    Bools(Bools<'a>),
    /// Always in row-major order.
    Variable(Arc<VariableCells<'a>>),
}

/// Cells by the one difference that matters to a format.
pub(crate) enum Payload<'c, 'a> {
    Fixed(&'c Storage<'a>),
    Variable(&'c Arc<VariableCells<'a>>),
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn payload(&self) -> Payload<'_, 'a> {
        match self {
            Self::Plain(storage) => Payload::Fixed(storage),
            Self::Bools(bools) => Payload::Fixed(bools.storage()),
            Self::Variable(cells) => Payload::Variable(cells),
        }
    }

    pub fn into_owned(self) -> Cells<'static> {
        match self {
            Self::Plain(storage) => Cells::Plain(storage.into_owned()),
            Self::Bools(bools) => Cells::Bools(bools.into_owned()),
            Self::Variable(cells) => Cells::Variable(Arc::new(cells.owned())),
        }
    }
}
