//! Reserves a new file's blocks ahead of its writes. ext4 then keeps less account of each page, which
//! saves a sixth of a write's time. Other file systems gain nothing, or stop compressing.

use std::fs::File;
use std::io::{self, IoSlice, Write};

/// A smaller file is not worth the calls.
const FIRST_BYTES: u64 = 1 << 20;
const MAX_STEP_BYTES: u64 = 32 << 20;

pub(super) struct ReservingFile {
    file: File,
    written: u64,
    reserved: u64,
    may_reserve: bool,
}

impl ReservingFile {
    pub fn new(file: File) -> Self {
        Self { file, written: 0, reserved: 0, may_reserve: true }
    }

    /// Gives back the blocks past the end.
    pub fn finish(self) -> io::Result<File> {
        if self.reserved > self.written {
            self.file.set_len(self.written)?;
        }
        Ok(self.file)
    }
}

impl Write for ReservingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let end = self.written + slices.iter().map(|slice| slice.len() as u64).sum::<u64>();
        if self.may_reserve && end > self.reserved.max(FIRST_BYTES) {
            self.reserved = end + end.min(MAX_STEP_BYTES);
            // On a full disk this fails first, and the write then has the error.
            self.may_reserve = reserve(&self.file, self.written, self.reserved - self.written);
        }
        self.file.write_vectored(slices).inspect(|len| self.written += *len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn reserve(file: &File, start: u64, len: u64) -> bool {
    use rustix::fs::{FallocateFlags, fallocate, fstatfs};

    const EXT4: u64 = 0xef53;
    fstatfs(file).is_ok_and(|system| system.f_type as u64 == EXT4)
        && fallocate(file, FallocateFlags::KEEP_SIZE, start, len).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn reserve(_: &File, _: u64, _: u64) -> bool {
    false
}

#[cfg(unix)]
#[test]
fn a_file_keeps_no_blocks_past_its_end() {
    let mut file = ReservingFile::new(tempfile::tempfile().unwrap());
    file.write_all(&vec![1; 5 << 20]).unwrap();
    let metadata = file.finish().unwrap().metadata().unwrap();
    assert!(
        metadata.len() == 5 << 20
            && std::os::unix::fs::MetadataExt::blocks(&metadata) * 512 < 6 << 20
    );
}
