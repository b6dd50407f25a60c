//! The codecs of pages. Each inflates into a buffer of the stated size, and never past it.

use std::io::{self, Read, Write};

use byteorder::{BigEndian, ReadBytesExt};

use crate::base::{Compression, Result, error, resize};
use crate::bridge::arrow::{can_inflate, zstandard};

/// A codec's number in a file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct PageCodec(pub i64);

impl PageCodec {
    pub const NONE: Self = Self(0);
    const SNAPPY: Self = Self(1);
    const GZIP: Self = Self(2);
    const BROTLI: Self = Self(4);
    const OLD_LZ4: Self = Self(5);
    const ZSTD: Self = Self(6);
    const LZ4: Self = Self(7);

    pub fn of(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::NONE,
            Compression::Lz4 => Self::LZ4,
            Compression::Zstd => Self::ZSTD,
            Compression::Snappy => Self::SNAPPY,
            Compression::Deflate => Self::GZIP,
        }
    }

    /// `room` is a buffer that may be used, and that keeps its length from page to page.
    pub fn compress<'b>(self, plain: &'b [u8], room: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let mut make_room = |len: usize| resize(room, len.max(room.len()));
        let len = match self {
            Self::SNAPPY => {
                make_room(snap::raw::max_compress_len(plain.len()))?;
                snap::raw::Encoder::new().compress(plain, room).map_err(io::Error::from)?
            }
            Self::LZ4 => {
                make_room(lz4_flex::block::get_maximum_output_size(plain.len()))?;
                lz4_flex::block::compress_into(plain, room).map_err(io::Error::other)?
            }
            Self::ZSTD => zstandard::compress_page(plain, room)?,
            Self::GZIP => {
                room.clear();
                let mut encoder = flate2::write::GzEncoder::new(&mut *room, Default::default());
                encoder.write_all(plain).and_then(|()| encoder.finish())?.len()
            }
            _ => return Ok(plain),
        };
        Ok(room.split_at(len).0)
    }

    /// Whether it can make this many bytes of so few. Brotli can make nearly any number.
    pub fn can_inflate(self, stored: usize, inflated: usize) -> bool {
        let compression = match self {
            Self::SNAPPY => Compression::Snappy,
            Self::GZIP => Compression::Deflate,
            Self::ZSTD => Compression::Zstd,
            Self::LZ4 | Self::OLD_LZ4 => Compression::Lz4,
            _ => return true,
        };
        can_inflate(compression, stored, inflated)
    }

    pub fn inflate(self, stored: &[u8], plain: &mut [u8]) -> Result<()> {
        let inflated = match self {
            _ if plain.is_empty() => Some(0),
            Self::SNAPPY => snap::raw::Decoder::new().decompress(stored, plain).ok(),
            Self::GZIP => read_all(flate2::bufread::MultiGzDecoder::new(stored), plain),
            Self::BROTLI => read_all(brotli::Decompressor::new(stored, 4096), plain),
            Self::ZSTD => zstandard::inflate(stored, plain).ok(),
            Self::LZ4 => lz4_flex::block::decompress_into(stored, plain).ok(),
            // Writers gave this number to three framings, and nothing in a file says which it has.
            Self::OLD_LZ4 => hadoop_lz4(stored, plain)
                .or_else(|| read_all(lz4_flex::frame::FrameDecoder::new(stored), plain))
                .or_else(|| lz4_flex::block::decompress_into(stored, plain).ok()),
            Self(other) => return Err(error!(Unsupported, "the codec {other} is not supported")),
        };
        if inflated != Some(plain.len()) {
            return Err(error!(
                Malformed,
                "a page doesn't inflate to the {} bytes that it states",
                plain.len()
            ));
        }
        Ok(())
    }
}

/// Reading on to the end makes the decoder test its checksum.
fn read_all(mut decoder: impl Read, plain: &mut [u8]) -> Option<usize> {
    decoder.read_exact(plain).ok()?;
    Some(plain.len() + decoder.read(&mut [0]).ok()?)
}

/// Blocks, each after its inflated and its stored length.
fn hadoop_lz4(mut stored: &[u8], plain: &mut [u8]) -> Option<usize> {
    let mut filled = 0;
    while !stored.is_empty() {
        let (plain_len, stored_len) =
            (stored.read_u32::<BigEndian>().ok()?, stored.read_u32::<BigEndian>().ok()?);
        let room = plain.get_mut(filled..)?.get_mut(..plain_len as usize)?;
        filled += lz4_flex::block::decompress_into(stored.split_off(..stored_len as usize)?, room)
            .ok()?;
    }
    Some(filled).filter(|filled| *filled == plain.len())
}
