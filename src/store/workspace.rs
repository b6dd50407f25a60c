//! A buffer of any size that is used again and again, within the bound on the heap.

use memmap2::MmapMut;

use super::temporary::Temporary;
use crate::base::{Result, resize};

pub(crate) struct Workspace {
    max_heap_bytes: usize,
    heap: Vec<u8>,
    mapped: Option<MmapMut>,
}

impl Workspace {
    /// More than this many bytes lie in a temporary file, where there is a disk.
    pub fn new(max_heap_bytes: usize) -> Self {
        let max_heap_bytes = if cfg!(target_family = "wasm") { usize::MAX } else { max_heap_bytes };
        Self { max_heap_bytes, heap: Vec::new(), mapped: None }
    }

    /// `len` bytes. They are those of the last call unless this one asks for more.
    pub fn room(&mut self, len: usize) -> Result<&mut [u8]> {
        if len > self.mapped.as_ref().map_or(self.max_heap_bytes, |mapped| mapped.len()) {
            (self.heap, self.mapped) = Default::default();
            self.mapped = Some(Temporary::zeroed(len)?);
        }
        Ok(match &mut self.mapped {
            Some(mapped) => &mut mapped[..len],
            None => {
                if len > self.heap.len() {
                    self.heap = Vec::new();
                    resize(&mut self.heap, len)?;
                }
                &mut self.heap[..len]
            }
        })
    }
}
