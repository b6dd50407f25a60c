//! The functions of `zstandard.rs` in Rust alone, since WebAssembly has no C compiler at hand.

use std::io::{self, Read, Write};

use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::CompressionLevel;

use crate::base::{Result, reserved_vec};

pub(super) fn inflate(mut stored: &[u8], plain: &mut [u8]) -> io::Result<usize> {
    let mut out = io::Cursor::new(plain);
    while !stored.is_empty() {
        let mut frame = StreamingDecoder::new(&mut stored).map_err(io::Error::other)?;
        io::copy(frame.by_ref(), &mut out)?;
        // ruzstd computes the checksum, and leaves the comparison to its caller.
        let stated = frame.decoder.get_checksum_from_data();
        if stated.is_some() && stated != frame.decoder.get_calculated_checksum() {
            return Err(io::Error::other("its checksum is wrong"));
        }
    }
    Ok(out.position() as usize)
}

pub(in crate::bridge) fn compress(
    len: usize,
    out: &mut (dyn Write + Send),
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let (mut plain, mut frame) = (reserved_vec(len)?, Vec::new());
    write(&mut plain)?;
    compress_page(&plain, &mut frame)?;
    Ok(out.write_all(&frame)?)
}

pub(in crate::bridge) fn compress_page(plain: &[u8], room: &mut Vec<u8>) -> Result<usize> {
    room.clear();
    ruzstd::encoding::compress(plain, &mut *room, CompressionLevel::Fastest);
    Ok(room.len())
}

pub(in crate::bridge) fn inflated_len(mut stored: &[u8], most: u64) -> io::Result<u64> {
    let mut len = 0;
    while !stored.is_empty() && len < most {
        let frame = StreamingDecoder::new(&mut stored).map_err(io::Error::other)?;
        len += io::copy(&mut frame.take(most - len), &mut io::sink())?;
    }
    Ok(len)
}

#[derive(Default)]
pub(in crate::bridge) struct Framer(());

impl Framer {
    pub fn compress(&mut self, plain: &[u8], _: i32, mut room: &mut [u8]) -> io::Result<usize> {
        let frame = ruzstd::encoding::compress_to_vec(plain, CompressionLevel::Fastest);
        room.write_all(&frame).map(|()| frame.len())
    }
}
