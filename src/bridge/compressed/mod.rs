//! The codecs that formats share. Each inflates to the length that its format states, and never past it.

#[cfg(feature = "zstd")]
#[cfg_attr(target_family = "wasm", path = "zstandard_wasm.rs")]
pub(super) mod zstandard;

use std::io::{self, Read};

use crate::base::Compression;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    #[cfg(feature = "parquet")]
    Brotli,
    #[cfg(any(feature = "parquet", feature = "hdf5", feature = "zarr"))]
    Gzip,
    Lz4Block,
    Lz4Frame,
    #[cfg(any(feature = "parquet", feature = "hdf5", feature = "zarr"))]
    Snappy,
    #[cfg(any(feature = "hdf5", feature = "zarr"))]
    Zlib,
    #[cfg(feature = "zstd")]
    Zstd,
}

impl Codec {
    /// Fails unless `stored` inflates to exactly the length of `plain`.
    pub fn inflate(self, stored: &[u8], plain: &mut [u8]) -> io::Result<()> {
        let len = match self {
            #[cfg(feature = "parquet")]
            Self::Brotli => fill(brotli::Decompressor::new(stored, 4096), plain)?,
            #[cfg(any(feature = "parquet", feature = "hdf5", feature = "zarr"))]
            Self::Gzip => fill(flate2::bufread::MultiGzDecoder::new(stored), plain)?,
            Self::Lz4Block => {
                lz4_flex::block::decompress_into(stored, plain).map_err(io::Error::other)?
            }
            Self::Lz4Frame => fill(lz4_flex::frame::FrameDecoder::new(stored), plain)?,
            #[cfg(any(feature = "parquet", feature = "hdf5", feature = "zarr"))]
            Self::Snappy => snap::raw::Decoder::new().decompress(stored, plain)?,
            #[cfg(any(feature = "hdf5", feature = "zarr"))]
            Self::Zlib => fill(flate2::bufread::ZlibDecoder::new(stored), plain)?,
            #[cfg(feature = "zstd")]
            Self::Zstd => zstandard::inflate(stored, plain)?,
        };
        if len != plain.len() {
            let stated = plain.len();
            return Err(io::Error::other(format!("it doesn't inflate to its {stated} bytes")));
        }
        Ok(())
    }
}

/// Reads one byte past `plain`, which makes the decoder test its checksum, and counts that byte if there is one.
fn fill(mut decoder: impl Read, plain: &mut [u8]) -> io::Result<usize> {
    decoder.read_exact(plain)?;
    Ok(plain.len() + decoder.read(&mut [0])?)
}

/// Whether a codec can make this many bytes of so few. Room for them is taken before it runs, and a few
/// bytes could else ask for gigabytes.
pub(super) fn can_inflate(compression: Compression, stored: usize, inflated: usize) -> bool {
    let greatest_ratio = match compression {
        Compression::None => 1,
        Compression::Snappy => 22,
        Compression::Lz4 => 255,
        Compression::Deflate => 1032,
        Compression::Zstd => 32_768,
    };
    inflated <= stored.saturating_mul(greatest_ratio)
}
