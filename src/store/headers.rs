//! A remote file whose headers are kept here, so that it can be opened again without a request.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{Blob, Budget, Region, locked};
use crate::base::{Result, Storage, to_usize};

impl Region<'static> {
    /// The same bytes, of which those that `open` reads are spooled.
    pub fn with_headers_kept(self, open: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        let blob =
            Arc::new(KeptHeaders { region: self, kept: Mutex::default(), is_opening: true.into() });
        let region = Self::of_blob(Arc::clone(&blob) as _);
        open(&region)?;
        blob.is_opening.store(false, Ordering::Relaxed);
        Ok(region)
    }
}

struct KeptHeaders {
    region: Region<'static>,
    /// The bytes of each read, by its offset.
    kept: Mutex<BTreeMap<u64, Storage<'static>>>,
    is_opening: AtomicBool,
}

impl Blob for KeptHeaders {
    fn len(&self) -> u64 {
        self.region.len()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        if let Some((start, kept)) = locked(&self.kept).range(..=offset).next_back()
            && let Some(bytes) =
                kept.bytes().get(to_usize(offset - start)..).and_then(|rest| rest.get(..into.len()))
        {
            into.copy_from_slice(bytes);
            return Ok(());
        }
        self.region.read_at(offset, into)?;
        if self.is_opening.load(Ordering::Relaxed) {
            let copy = Budget::Bounded
                .filled(into.len(), |copy| Ok(io::Read::read_exact(&mut &*into, copy)?))?;
            locked(&self.kept).insert(offset, copy);
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        self.region.is_remote()
    }

    fn will_read(&self, range: Range<u64>) {
        self.region.will_read(range);
    }
}
