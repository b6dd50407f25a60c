//! Reserves a new file's blocks ahead of its writes. ext4 then keeps no account for each page, which
//! saves a fifth of a write's time. Other file systems gain nothing, or stop compressing.

use std::fs::File;
use std::io;

use rustix::fs::{FallocateFlags, fallocate, fstatfs};

const EXT4: u64 = 0xef53;
/// A smaller file is not worth the calls.
const FIRST_BYTES: u64 = 1 << 20;
const MAX_STEP_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Reserve {
    written: u64,
    reserved: u64,
    has_failed: bool,
}

impl Reserve {
    /// Runs a write of up to `len` bytes.
    pub fn write(
        &mut self,
        file: &mut File,
        len: usize,
        write: impl FnOnce(&mut File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let end = self.written + len as u64;
        if end > self.reserved.max(FIRST_BYTES) && !self.has_failed {
            self.reserved = end + end.min(MAX_STEP_BYTES);
            // On a full disk this fails first, and the write then has the error.
            self.has_failed = !fstatfs(&*file).is_ok_and(|system| system.f_type as u64 == EXT4)
                || fallocate(
                    &*file,
                    FallocateFlags::KEEP_SIZE,
                    self.written,
                    self.reserved - self.written,
                )
                .is_err();
        }
        write(file).inspect(|len| self.written += *len as u64)
    }

    /// Gives back the blocks past the end.
    pub fn finish(&self, file: &File) -> io::Result<()> {
        if self.reserved > self.written { file.set_len(self.written) } else { Ok(()) }
    }
}

#[test]
fn a_file_keeps_no_blocks_past_its_end() {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    let (mut file, mut reserve, bytes) =
        (tempfile::tempfile().unwrap(), Reserve::default(), vec![1; 5 << 20]);
    let written = reserve.write(&mut file, bytes.len(), |file| file.write(&bytes)).unwrap();
    reserve.finish(&file).unwrap();
    let metadata = file.metadata().unwrap();
    assert!(metadata.len() == written as u64 && metadata.blocks() * 512 < 6 << 20);
}
