//! What every other folder uses.

pub(crate) mod error;
pub(crate) mod layout;
pub(crate) mod limits;
pub(crate) mod notice;
pub(crate) mod options;
pub(crate) mod sink;
pub(crate) mod storage;
