//! Zstandard, by its C library.

use std::io::{self, Write};

use crate::base::Result;

const LEVEL: i32 = 1;

/// Inflates any number of frames, and gives their length. It fails if `plain` is too short.
pub(super) fn inflate(stored: &[u8], plain: &mut [u8]) -> io::Result<usize> {
    zstd::bulk::decompress_to_buffer(stored, plain)
}

/// Writes one frame, with a checksum, of the `len` bytes that `write` gives.
pub(in crate::bridge) fn compress(
    len: usize,
    out: &mut (dyn Write + Send),
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let mut encoder = zstd::Encoder::new(out, LEVEL)?;
    encoder.set_pledged_src_size(Some(len as u64))?;
    encoder.include_checksum(true)?;
    write(&mut encoder)?;
    Ok(encoder.finish().map(drop)?)
}

/// Puts one frame at the start of `room`, which may grow, and gives its length.
pub(in crate::bridge) fn compress_page(plain: &[u8], room: &mut Vec<u8>) -> Result<usize> {
    crate::base::resize(room, zstd::zstd_safe::compress_bound(plain.len()).max(room.len()))?;
    Ok(zstd::bulk::compress_to_buffer(plain, room, LEVEL)?)
}

/// The length that the frames inflate to, up to `most`.
pub(in crate::bridge) fn inflated_len(stored: &[u8], most: u64) -> io::Result<u64> {
    io::copy(&mut io::Read::take(zstd::Decoder::with_buffer(stored)?, most), &mut io::sink())
}

/// Makes one frame after another, each with a checksum.
#[derive(Default)]
pub(in crate::bridge) struct Framer(Option<zstd::bulk::Compressor<'static>>);

impl Framer {
    pub fn compress(&mut self, plain: &[u8], level: i32, room: &mut [u8]) -> io::Result<usize> {
        let mut context = self.0.take().map_or_else(|| zstd::bulk::Compressor::new(level), Ok)?;
        context.include_checksum(true)?;
        self.0.insert(context).compress_to_buffer(plain, room)
    }
}
