//! Bounds on what an input may ask for.

use crate::base::error::{Remedy, Result, error};

pub(crate) const MAX_RANK: usize = 255;

/// Bounds on what an input may ask for, checked as soon as its header has arrived.
///
/// The defaults lie above real use. A service that takes tensors from strangers should lower them.
///
/// ```
/// use tensorwire::{DecodeOptions, ErrorKind, Limits, bridge::compact};
///
/// let options = DecodeOptions::new().limits(Limits::new().tensor_bytes(100));
/// let header_of_200_bytes = [7, 1, 200];
/// let error = compact::decode_all(&header_of_200_bytes, &options).single().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::LimitExceeded);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    tensor_bytes: u64,
    header_bytes: u64,
    rank: usize,
    expansion_bytes: u64,
}

impl Limits {
    /// The default limits.
    pub const fn new() -> Self {
        Self {
            tensor_bytes: 256 << 30,
            header_bytes: 128 << 20,
            rank: MAX_RANK,
            expansion_bytes: 4 << 30,
        }
    }

    /// The most bytes that one tensor's cells, or the body that holds them, may take.
    /// The default is 256 GiB.
    pub const fn tensor_bytes(self, tensor_bytes: u64) -> Self {
        Self { tensor_bytes, ..self }
    }

    /// The most bytes of one header: shapes, names and metadata. The default is 128 MiB.
    pub const fn header_bytes(self, header_bytes: u64) -> Self {
        Self { header_bytes, ..self }
    }

    /// The most axes of a tensor. The default is 255, which is also all that a tensor can have.
    pub const fn rank(self, rank: usize) -> Self {
        Self { rank, ..self }
    }

    /// The most bytes by which cells may outgrow the bytes that describe them, through zero or
    /// overlapping strides, compression, shared string views or padding. The default is 4 GiB.
    pub const fn expansion_bytes(self, expansion_bytes: u64) -> Self {
        Self { expansion_bytes, ..self }
    }

    #[inline]
    pub(crate) fn check_tensor(&self, bytes: usize) -> Result<()> {
        check("a tensor", bytes as u64, self.tensor_bytes, Remedy::RaiseTensorBytes)
    }

    #[inline]
    pub(crate) fn check_header(&self, bytes: usize) -> Result<()> {
        check("a header", bytes as u64, self.header_bytes, Remedy::RaiseHeaderBytes)
    }

    #[inline]
    pub(crate) fn check_expansion(&self, from: usize, to: usize) -> Result<()> {
        let growth = to.saturating_sub(from) as u64;
        check("an expansion", growth, self.expansion_bytes, Remedy::RaiseExpansionBytes)
    }

    #[inline]
    pub(crate) fn check_rank(&self, rank: usize) -> Result<()> {
        if rank > MAX_RANK {
            return Err(error!(Unsupported, "rank {rank} is more than a tensor's {MAX_RANK}"));
        }
        if rank > self.rank {
            let error = error!(LimitExceeded, "rank {rank} is over the limit of {}", self.rank);
            return Err(error.with_remedy(Remedy::RaiseRank));
        }
        Ok(())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

#[inline]
fn check(what: &str, bytes: u64, limit: u64, remedy: Remedy) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let error = error!(LimitExceeded, "{what} of {bytes} bytes is over the limit of {limit}");
    Err(error.with_remedy(remedy))
}
