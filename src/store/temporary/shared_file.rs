//! Small spools, side by side in one temporary file with one map. A file or a map for each would
//! run out of handles, and reading them back would put them on the heap again.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use memmap2::{MmapOptions, MmapRaw};

use crate::base::Word;

/// A file's room is given back only when it is full and all that was in it is gone.
const FILE_BYTES: usize = 64 << 20;

static CURRENT: Mutex<Option<SharedFile>> = Mutex::new(None);

/// A copy of the bytes that takes no heap, and is aligned for every dtype.
pub(super) fn append(bytes: &[u8]) -> io::Result<Bytes> {
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    let mut shared = match current.take().filter(|shared| shared.takes(bytes.len())) {
        Some(shared) => shared,
        None => SharedFile::new(FILE_BYTES.max(bytes.len()))?,
    };
    let range = shared.used..shared.used + bytes.len();
    shared.file.seek(SeekFrom::Start(range.start as u64))?;
    shared.file.write_all(bytes)?;
    shared.used = range.end.next_multiple_of(align_of::<Word>());
    Ok(Bytes::from_owner(Written { map: Arc::clone(&current.insert(shared).map), range }))
}

struct SharedFile {
    file: File,
    map: Arc<MmapRaw>,
    used: usize,
    /// A forked process has the same file, and must leave its free room to this one.
    process: u32,
}

impl SharedFile {
    fn new(len: usize) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        file.set_len(len as u64)?;
        let map = Arc::new(MmapOptions::new().len(len).map_raw_read_only(&file)?);
        Ok(Self { file, map, used: 0, process: std::process::id() })
    }

    fn takes(&self, len: usize) -> bool {
        self.process == std::process::id() && self.used + len <= self.map.len()
    }
}

struct Written {
    map: Arc<MmapRaw>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Written {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range lies in the map, which lives as long as `self`, and was written before
        // `self` was made. Nothing changes it since: the file has no name, and its one writer only
        // writes past `used`.
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(self.range.start), self.range.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_keeps_its_bytes_while_more_come_and_files_fill_up() {
        let lens = [1, 0, 4097, FILE_BYTES / 2, 3, FILE_BYTES / 2, 5];
        let written: Vec<Vec<u8>> =
            lens.iter().zip(1..).map(|(len, byte)| vec![byte; *len]).collect();
        let kept: Vec<Bytes> = written.iter().map(|bytes| append(bytes).unwrap()).collect();
        assert!(kept == written);
        assert!(kept.iter().all(|bytes| bytes.as_ptr().cast::<Word>().is_aligned()));
    }
}
