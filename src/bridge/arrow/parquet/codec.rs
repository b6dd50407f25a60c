//! The codecs of pages.

use std::io::{self, Write};

use byteorder::{BigEndian, ReadBytesExt};

use crate::base::{Compression, Result, error, resize};
use crate::bridge::compressed::{Codec, can_inflate, zstandard};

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

    /// This codec if we write it, or else the nearest that we do.
    pub fn or_nearest(self) -> Self {
        match self {
            Self::NONE | Self::SNAPPY | Self::GZIP | Self::LZ4 => self,
            Self::OLD_LZ4 => Self::LZ4,
            _ => Self::ZSTD,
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
        let codec = match self {
            _ if plain.is_empty() => return Ok(()),
            Self::SNAPPY => Codec::Snappy,
            Self::GZIP => Codec::Gzip,
            Self::BROTLI => Codec::Brotli,
            Self::ZSTD => Codec::Zstd,
            // Writers gave this number to three framings, and nothing in a file says which it has.
            Self::OLD_LZ4 if hadoop_lz4(stored, plain).is_some() => return Ok(()),
            Self::OLD_LZ4 if Codec::Lz4Frame.inflate(stored, plain).is_ok() => return Ok(()),
            Self::OLD_LZ4 | Self::LZ4 => Codec::Lz4Block,
            Self(other) => return Err(error!(Unsupported, "the codec {other} is not supported")),
        };
        codec
            .inflate(stored, plain)
            .map_err(|cause| error!(Malformed, "a page is damaged: {cause}"))
    }
}

/// Blocks, each after its inflated and its stored length.
fn hadoop_lz4(mut stored: &[u8], mut plain: &mut [u8]) -> Option<()> {
    while !stored.is_empty() {
        let plain_len = stored.read_u32::<BigEndian>().ok()? as usize;
        let stored_len = stored.read_u32::<BigEndian>().ok()? as usize;
        let (block, room) = (stored.split_off(..stored_len)?, plain.split_off_mut(..plain_len)?);
        Codec::Lz4Block.inflate(block, room).ok()?;
    }
    plain.is_empty().then_some(())
}
