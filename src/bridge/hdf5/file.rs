//! The superblock, and the small blocks that all of a file's structure is made of.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::fields::{Fields, Sizes};
use super::heaps::Collections;
use super::{damaged, unsupported};
use crate::base::{Limits, Result, WarningKind, error, locked, memory_share, to_usize};
use crate::bridge::chunked::checksums::{self, lookup3};
use crate::codec::Reading;
use crate::store::{NEAR_BYTES, Region};

pub(super) const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// Most headers and nodes are no longer.
const USUAL_LEN: u64 = 1024;
/// A longer block holds one large thing, and is seldom needed twice.
const LONG_LEN: usize = 128 << 10;
/// How many times over the file's bytes may be read in long blocks.
const MAX_PASSES: u64 = 64;
/// About what it takes to keep something, besides its bytes.
pub(super) const OVERHEAD: usize = 64;

/// Where the superblock may lie. What comes before it is the user's own.
pub(super) fn places() -> impl Iterator<Item = u64> {
    [0].into_iter().chain((9..u64::BITS).map(|power| 1 << power))
}

pub(super) struct File<'a> {
    /// From the superblock on, which addresses count from.
    pub region: Region<'a>,
    pub sizes: Sizes,
    pub root: u64,
    limits: Limits,
    blocks: Mutex<Blocks>,
    pub collections: Mutex<Collections>,
    /// The memory that the file's structure has taken.
    counted: Mutex<usize>,
    /// How many of the file's bytes no dataset has claimed yet. Many datasets could point to the same bytes, and what
    /// they claim beyond the file's length counts as an expansion.
    untaken: Arc<Mutex<usize>>,
}

#[derive(Default)]
struct Blocks {
    /// Those that were read last, by their address, length and signature, and the bytes of them all.
    kept: HashMap<(u64, usize, &'static str), Bytes>,
    kept_bytes: usize,
    /// All the bytes that were read in long blocks. Without a bound, blocks that overlap could take quadratic time.
    long_bytes: u64,
}

impl<'a> File<'a> {
    pub fn open(all: &Region<'a>, reading: &mut Reading) -> Result<Self> {
        let base = find_superblock(all)?;
        let (sizes, untaken) = (Sizes { address: 8, length: 8 }, to_usize(all.len()));
        let region = all.slice(base, all.len() - base)?;
        let mut file = Self::new(region, sizes, reading.options.limits, Arc::new(untaken.into()));
        let end = file.read_superblock()?;
        let stray = file.region.len().saturating_sub(end);
        if has_signature_at(&file.region, end)? {
            return Err(error!(Malformed, "a second file follows the first").at_byte(base + end));
        } else if stray > 0 {
            let stray = format!("{stray} bytes after its end");
            reading.warnings.add_about(WarningKind::PartLeftOut, [stray]);
        }
        file.region = file.region.slice(0, end)?;
        Ok(file)
    }

    fn new(region: Region<'a>, sizes: Sizes, limits: Limits, untaken: Arc<Mutex<usize>>) -> Self {
        let (blocks, collections, counted) = Default::default();
        Self { region, sizes, root: 0, limits, blocks, collections, counted, untaken }
    }

    /// It gives the length that the file states.
    fn read_superblock(&mut self) -> Result<u64> {
        let mut fields = self.start_of(0)?;
        let version = fields.skip(SIGNATURE.len())?.byte()?;
        let (address, length) =
            (fields.skip(if version < 2 { 4 } else { 0 })?.small(1)?, fields.small(1)?);
        if version > 3 {
            return Err(unsupported(format_args!("version {version} of the superblock")));
        } else if ![address, length].iter().all(|size| [2, 4, 8].contains(size)) {
            return Err(damaged("the superblock"));
        }
        self.sizes = Sizes { address, length };
        let mut fields = self.fields(fields.to_vec().into());
        if version < 2 {
            fields.skip(if version == 0 { 9 } else { 13 })?;
        } else {
            self.checked(0, 12 + 4 * address, "")?;
            if fields.byte()? & 1 != 0 && version == 3 {
                return Err(error!(
                    Unsupported,
                    "a writer has it open, or has not closed it; in that case, `h5clear -s` mends it"
                ));
            }
        }
        let (base, end) = (fields.pointer()?, fields.skip(address)?.pointer()?);
        if version < 2 {
            if fields.address()?.is_some() {
                return Err(unsupported("a family of several files"));
            }
            fields.skip(length)?;
        }
        self.root = fields.pointer()?;
        end.checked_sub(base).filter(|end| *end > 0).ok_or_else(|| damaged("the superblock"))
    }

    /// The same file, for tensors that may outlive borrowed bytes.
    pub fn to_owned(&self) -> Result<File<'static>> {
        let region = self.region.clone().into_owned()?;
        Ok(File::new(region, self.sizes, self.limits, Arc::clone(&self.untaken)))
    }

    /// The first bytes of a header or a node, which tell how long it is.
    pub fn start_of(&self, address: u64) -> Result<Fields> {
        let len = self.region.len().saturating_sub(address).clamp(1, USUAL_LEN);
        self.read(address, to_usize(len), "")
    }

    /// What follows the signature in a block of this length.
    pub fn read(&self, address: u64, len: usize, signature: &'static str) -> Result<Fields> {
        self.read_if(address, len, signature, |_| true)
    }

    /// As [`read`](Self::read), for a block that its checksum follows.
    pub fn checked(&self, address: u64, len: usize, signature: &'static str) -> Result<Fields> {
        let is_sound = |all: &[u8]| {
            all.split_last_chunk().is_some_and(|(own, sum)| lookup3(own, 0).to_le_bytes() == *sum)
        };
        let with_sum = len.saturating_add(checksums::LEN);
        self.read_if(address, with_sum, signature, is_sound)?
            .take(len.saturating_sub(signature.len()))
    }

    pub fn read_if(
        &self,
        address: u64,
        len: usize,
        signature: &'static str,
        is_sound: impl FnOnce(&[u8]) -> bool,
    ) -> Result<Fields> {
        let key = (address, len, signature);
        if let Some(bytes) = locked(&self.blocks).kept.get(&key) {
            return self.fields(bytes.clone()).at(signature.len());
        }
        let wrong = || damaged("a block of its structure").at_byte(address);
        let region = self.region.slice(address, len).map_err(|_| wrong())?;
        self.limits.check_header(len)?;
        let bytes = region.load()?.into_bytes();
        // A fuzzer can't mend checksums, and would never get past one.
        if !bytes.starts_with(signature.as_bytes()) || !(is_sound(&bytes) || cfg!(fuzzing)) {
            return Err(wrong());
        }
        let mut blocks = locked(&self.blocks);
        blocks.long_bytes += if len > LONG_LEN { len as u64 } else { 0 };
        if blocks.long_bytes / MAX_PASSES > self.region.len() {
            return Err(error!(Malformed, "its structure leads to the same bytes again and again"));
        } else if blocks.kept_bytes > memory_share(32) {
            (blocks.kept, blocks.kept_bytes) = Default::default();
        }
        blocks.kept_bytes += len + OVERHEAD;
        blocks.kept.insert(key, bytes.clone());
        self.fields(bytes).at(signature.len())
    }

    pub fn fields(&self, bytes: Bytes) -> Fields {
        Fields::new(bytes, self.sizes)
    }

    /// Says that the headers or nodes here will be read, so that a remote file fetches them together.
    pub fn will_read(&self, addresses: impl Iterator<Item = u64>) {
        addresses.for_each(|at| self.region.will_read(at..at.saturating_add(USUAL_LEN)));
    }

    /// Fetches all of a small remote file, if that takes fewer requests than fetching this many scattered headers.
    pub fn expect_objects(&self, count: u64) -> Result<()> {
        let len = self.region.len();
        if self.region.is_remote()
            && len / NEAR_BYTES < count / 2
            && to_usize(len) <= memory_share(4)
        {
            self.region.will_read(0..len);
            self.region.read_at(0, &mut [0])?;
        }
        Ok(())
    }

    /// Counts memory toward the limit on a header. Parts of the structure may be shared any number of times.
    pub fn count(&self, bytes: usize) -> Result<()> {
        let mut counted = locked(&self.counted);
        *counted = counted.saturating_add(bytes);
        self.limits.check_tensor_list(*counted)
    }

    /// Takes up to this many of the file's bytes for a dataset's own, and gives their number.
    pub fn take(&self, wanted: usize) -> usize {
        let mut untaken = locked(&self.untaken);
        let taken = wanted.min(*untaken);
        *untaken -= taken;
        taken
    }

    pub fn forget(&self) {
        *locked(&self.blocks) = Default::default();
        *locked(&self.collections) = Default::default();
    }
}

fn find_superblock(all: &Region<'_>) -> Result<u64> {
    for place in places().take_while(|place| *place < all.len()) {
        if has_signature_at(all, place)? {
            return Ok(place);
        }
    }
    Err(error!(Malformed, "it lacks the signature of HDF5"))
}

fn has_signature_at(region: &Region<'_>, offset: u64) -> Result<bool> {
    match region.slice(offset, SIGNATURE.len()) {
        Ok(start) => Ok(start.load()?.bytes() == SIGNATURE),
        Err(_) => Ok(false),
    }
}
