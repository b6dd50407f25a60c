//! Bounds on what an input may ask for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::{Layout, Remedy, Result, error};

pub(crate) const MAX_RANK: usize = 255;

/// The bytes that one compressed byte may stand for by default. Deflate never gets past 1,032, and
/// other codecs only on long runs of one value.
const INFLATION: usize = 4096;

/// Bounds on what an input may ask for, each checked before the allocation that it bounds.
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
    /// The bytes that a compressed byte stands for, before any count as an expansion.
    inflation: usize,
    tensors: u64,
    input_bytes: u64,
}

impl Limits {
    /// The default limits.
    pub const fn new() -> Self {
        Self {
            tensor_bytes: 256 << 30,
            header_bytes: 128 << 20,
            rank: MAX_RANK,
            expansion_bytes: 4 << 30,
            inflation: INFLATION,
            tensors: u64::MAX,
            input_bytes: u64::MAX,
        }
    }

    /// The most bytes that one tensor's elements, or the body that holds them, may take.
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

    /// The most bytes by which elements may outgrow the bytes that describe them, through zero or
    /// overlapping strides, compression, shared string views or padding.
    ///
    /// The default is 4 GiB, and besides that each compressed byte may stand for 4,096, so that
    /// ordinary compression passes at any size. A limit that you set has no such allowance.
    pub const fn expansion_bytes(self, expansion_bytes: u64) -> Self {
        Self { expansion_bytes, inflation: 1, ..self }
    }

    /// The most tensors to take from one input. By default there is no limit.
    pub const fn tensors(self, tensors: u64) -> Self {
        Self { tensors, ..self }
    }

    /// The most bytes of one input, as it is stored. By default there is no limit.
    pub const fn input_bytes(self, input_bytes: u64) -> Self {
        Self { input_bytes, ..self }
    }

    /// Checks a tensor's rank, its size, and how far its strides expand it.
    #[inline]
    pub(crate) fn check_layout(&self, layout: &Layout) -> Result<()> {
        self.check_rank(layout.shape().len())?;
        self.check_tensor(layout.byte_len())?;
        self.check_expansion(layout.span(), layout.byte_len())
    }

    /// As [`check_tensor`](Self::check_tensor), for bytes that the input states to hold.
    #[inline]
    pub(crate) fn check_body(&self, bytes: usize) -> Result<()> {
        self.check_tensor(bytes).map_err(|error| error.with_stated_len(bytes))
    }

    pub(crate) fn expansion_len(&self) -> usize {
        crate::base::to_usize(self.expansion_bytes)
    }

    pub(crate) fn header_len(&self) -> usize {
        crate::base::to_usize(self.header_bytes)
    }

    pub(crate) fn input_len(&self) -> u64 {
        self.input_bytes
    }

    pub(crate) fn check_input(&self, bytes: u64) -> Result<()> {
        check("an input", bytes, self.input_bytes, Remedy::RaiseInputBytes)
    }

    pub(crate) fn check_count(&self, tensors: usize) -> Result<()> {
        if tensors as u64 <= self.tensors {
            return Ok(());
        }
        let error =
            error!(LimitExceeded, "there are more tensors than the limit of {}", self.tensors);
        Err(error.with_remedy(Remedy::RaiseTensors))
    }

    #[inline]
    pub(crate) fn check_tensor(&self, bytes: usize) -> Result<()> {
        check("a tensor", bytes as u64, self.tensor_bytes, Remedy::RaiseTensorBytes)
    }

    #[inline]
    pub(crate) fn check_header(&self, bytes: usize) -> Result<()> {
        check("a header", bytes as u64, self.header_bytes, Remedy::RaiseHeaderBytes)
            .map_err(|error| error.with_stated_len(bytes))
    }

    /// Lets a header of `stored` bytes take `growth` times as many in memory.
    pub(crate) fn for_header(self, stored: u64, growth: usize) -> Result<Self> {
        self.check_header(crate::base::to_usize(stored))?;
        Ok(self.header_bytes(self.header_bytes.max(stored.saturating_mul(growth as u64))))
    }

    /// As [`check_header`](Self::check_header), for what a list of tensors takes in memory.
    pub(crate) fn check_tensor_list(&self, bytes: usize) -> Result<()> {
        check("a list of tensors", bytes as u64, self.header_bytes, Remedy::RaiseHeaderBytes)
    }

    /// For bytes that are used many times over, as by a zero stride or a shared storage.
    #[inline]
    pub(crate) fn check_expansion(&self, from: usize, to: usize) -> Result<()> {
        let growth = to.saturating_sub(from) as u64;
        check("an expansion", growth, self.expansion_bytes, Remedy::RaiseExpansionBytes)
    }

    /// The bytes that compression, a dictionary or run lengths may make of `stored` ones, before any
    /// count as an expansion. Each stored byte may be given only once.
    pub(crate) fn justified_by(&self, stored: usize) -> usize {
        stored.saturating_mul(self.inflation)
    }

    /// As [`check_expansion`](Self::check_expansion), for compression, a dictionary or run lengths.
    pub(crate) fn check_inflation(&self, stored: usize, inflated: usize) -> Result<()> {
        self.check_expansion(self.justified_by(stored), inflated)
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

/// The bytes by which one input or output has so far outgrown what is stored. Its clones count together.
#[derive(Clone)]
pub(crate) struct Expansion {
    pub limits: Limits,
    bytes: Arc<AtomicUsize>,
}

impl Expansion {
    pub fn new(limits: Limits) -> Self {
        Self { limits, bytes: Arc::default() }
    }

    /// Whether at least half of the limit would be left after this many more bytes.
    pub fn is_ample_for(&self, more: usize) -> bool {
        (self.bytes.load(Ordering::Relaxed).saturating_add(more) as u64)
            <= self.limits.expansion_bytes / 2
    }

    /// Counts `made` bytes that come from `stored` ones, if the limit allows them.
    pub fn add(&self, stored: usize, made: usize) -> Result<()> {
        let growth = made.saturating_sub(stored);
        self.limits.check_expansion(0, growth)?;
        let before = self.bytes.fetch_add(growth, Ordering::Relaxed);
        self.limits.check_expansion(0, before.saturating_add(growth))
    }

    /// As [`add`](Self::add), for compression, a dictionary or run lengths.
    pub fn add_inflated(&self, stored: usize, inflated: usize) -> Result<()> {
        self.add(self.limits.justified_by(stored), inflated)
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

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    const GIB: usize = 1 << 30;

    #[test]
    fn by_default_stored_bytes_justify_their_compression_and_not_their_sharing() {
        let expansion = Expansion::new(Limits::new());
        (0..1000).for_each(|_| expansion.add_inflated(MIB, 4 * GIB).unwrap());
        assert!(expansion.add_inflated(1000, 5 * GIB).is_err());
        assert!(expansion.add(MIB, 5 * GIB).is_err());
    }

    #[test]
    fn a_limit_that_was_set_has_no_allowance() {
        let limits = Limits::new().expansion_bytes(4 << 30);
        assert!(limits.check_inflation(GIB, 5 * GIB).is_ok());
        assert!(limits.check_inflation(GIB, 5 * GIB + 1).is_err());
    }
}
