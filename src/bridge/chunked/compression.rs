//! The codecs that compress a chunk's bytes.

use std::io::{self, Read};

use byteorder::{ByteOrder, LittleEndian};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::blosc;
use super::lz::{Lz, inflate_lz};
use crate::base::{Compression, Error, Result, error, to_usize};
use crate::bridge::compressed::{Codec, can_inflate, zstandard};
use crate::store::Workspace;

#[derive(Clone, Copy)]
pub(in crate::bridge) enum Compressor {
    Gzip,
    Zlib,
    Zstd,
    /// numcodecs' own: the length, and then one block.
    Lz4,
    Blosc,
    /// Only HDF5 has it, whose chunks all have a known length.
    Lzf,
}

impl Compressor {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "gzip" => Self::Gzip,
            "zlib" => Self::Zlib,
            "zstd" => Self::Zstd,
            "lz4" => Self::Lz4,
            "blosc" => Self::Blosc,
            _ => return None,
        })
    }

    /// The length that a chunk inflates to, or more than `most` if it is more.
    pub fn inflated_len(self, stored: &[u8], most: usize) -> Result<usize> {
        let stated =
            |at: usize| stored.get(at..at + 4).map(|len| to_usize(LittleEndian::read_u32(len)));
        let past = (most as u64).saturating_add(1);
        let stream: Box<dyn Read> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Self::Zlib => Box::new(ZlibDecoder::new(stored)),
            Self::Zstd => {
                return zstandard::inflated_len(stored, past).map(to_usize).map_err(damaged);
            }
            Self::Lz4 => return stated(0).ok_or_else(cut_short),
            Self::Blosc => return stated(4).ok_or_else(cut_short),
            Self::Lzf => return Err(damaged("its length is not known")),
        };
        io::copy(&mut stream.take(past), &mut io::sink()).map(to_usize).map_err(damaged)
    }

    /// Room for `len` bytes is taken before a chunk is inflated, and a damaged shape could ask for gigabytes.
    pub fn check_can_give(self, stored: &[u8], len: usize) -> Result<()> {
        let like = match self {
            Self::Gzip | Self::Zlib => Compression::Deflate,
            Self::Zstd => Compression::Zstd,
            Self::Lz4 | Self::Lzf => Compression::Lz4,
            Self::Blosc => return check_len(self.inflated_len(stored, len)?, len),
        };
        match can_inflate(like, stored.len(), len) {
            true => Ok(()),
            false => Err(damaged(format_args!("it can't inflate to its {len} bytes"))),
        }
    }

    /// `plain` must have the length that the chunk inflates to.
    pub fn inflate(self, stored: &[u8], plain: &mut [u8], spare: &mut Workspace) -> Result<()> {
        let (codec, stored) = match self {
            Self::Gzip => (Codec::Gzip, stored),
            Self::Zlib => (Codec::Zlib, stored),
            Self::Zstd => (Codec::Zstd, stored),
            Self::Lz4 => (Codec::Lz4Block, stored.get(4..).unwrap_or_default()),
            Self::Blosc => return blosc::inflate(stored, plain, spare),
            Self::Lzf => return inflate_lz(Lz::Lzf, stored, plain),
        };
        codec.inflate(stored, plain).map_err(damaged)
    }
}

pub(in crate::bridge) fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Malformed, "it is damaged: {cause}")
}

pub(in crate::bridge) fn cut_short() -> Error {
    damaged("it is cut short")
}

pub(in crate::bridge) fn check_len(have: usize, need: usize) -> Result<()> {
    if have == need {
        Ok(())
    } else {
        Err(damaged(format_args!("it has {have} bytes, not {need}")))
    }
}
