//! Where an input's bytes lie: in memory, in a file, or yet to come through a pipe.

#[cfg(feature = "files")]
mod mapping;
mod region;
#[cfg(feature = "files")]
mod shelf;
mod spool;

#[cfg(feature = "files")]
pub(crate) use mapping::Mapping;
pub(crate) use region::{Region, RegionReader};
pub(crate) use spool::Spool;
