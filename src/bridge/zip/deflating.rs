//! Deflates a member in blocks that don't refer to one another, so that threads can share them.

use std::io::{self, Write};

use crc32fast::Hasher;
use flate2::write::DeflateEncoder;

use crate::base::{Job, Result, Storage, Workers, in_order, memory_share, threads};
use crate::store::Spool;

/// Each block starts without a history, which costs under 1% at this size.
const BLOCK_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Deflating {
    /// The bytes that wait until there are enough for every thread.
    plain: Vec<u8>,
    deflated: Spool,
    crc: Hasher,
}

impl Deflating {
    /// The deflated bytes, and the checksum of the plain ones.
    pub fn finish(mut self) -> Result<(Storage<'static>, u32)> {
        const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];
        self.deflate()?;
        self.deflated.write_all(&EMPTY_LAST_BLOCK)?;
        Ok((self.deflated.into_storage()?, self.crc.finalize()))
    }

    fn deflate(&mut self) -> Result<()> {
        let jobs =
            self.plain.chunks(BLOCK_BYTES).map(|input| Ok(Job { bytes: 2 * BLOCK_BYTES, input }));
        let deflate = |block: &[u8]| {
            let (mut encoder, mut crc) =
                (DeflateEncoder::new(Vec::new(), Default::default()), Hasher::new());
            crc.update(block);
            encoder.write_all(block)?;
            // This ends on a whole byte, and doesn't end the stream.
            Ok((encoder.flush_finish()?, crc))
        };
        in_order(
            Workers::Any,
            jobs,
            || deflate,
            |(deflated, crc)| {
                self.crc.combine(&crc);
                Ok(self.deflated.write_all(&deflated)?)
            },
        )?;
        self.plain.clear();
        Ok(())
    }
}

impl Write for Deflating {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let most =
            (memory_share(8) / BLOCK_BYTES).min(if threads() == 1 { 1 } else { 8 * threads() })
                * BLOCK_BYTES;
        // The number of threads may fall between two writes. A block that has begun is still filled.
        let most = most.max(self.plain.len().next_multiple_of(BLOCK_BYTES));
        if self.plain.len() == most {
            self.deflate()?;
        }
        self.plain.write(bytes.split_at(bytes.len().min(most - self.plain.len())).0)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
