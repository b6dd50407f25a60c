//! All tuned code.

pub(crate) mod gather;
