//! What a format implements and is given.

pub(crate) mod select;
pub(crate) mod tensors;
