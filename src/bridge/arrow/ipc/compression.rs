//! A compressed IPC buffer: its inflated length as an i64, and then one LZ4 or Zstandard frame.

use std::io::{Read, Write};

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Compression, Result, Storage, error};
use crate::store::Region;

pub(in crate::bridge::arrow) const COMPRESSIONS: &[Compression] = &[
    Compression::Lz4,
    #[cfg(feature = "zstd")]
    Compression::Zstd,
];

const PREFIX_LEN: usize = 8;
/// As a length, it marks a buffer that was left as it is.
const STORED: i64 = -1;

/// None if the buffer was left as it is.
pub(super) fn inflated_len(buffer: &Region<'_>) -> Result<Option<usize>> {
    if buffer.len() == 0 {
        return Ok(Some(0));
    }
    let prefix = buffer
        .claim(0, PREFIX_LEN)
        .map_err(|_| error!(Malformed, "a compressed buffer has no length"))?;
    match LittleEndian::read_i64(prefix.load()?.bytes()) {
        STORED => Ok(None),
        len => len
            .try_into()
            .map(Some)
            .map_err(|_| error!(Malformed, "a compressed buffer has the length {len}")),
    }
}

/// The length must have been counted as expansion.
pub(super) fn inflate(
    buffer: &Region<'static>,
    compression: Compression,
) -> Result<Storage<'static>> {
    let len = inflated_len(buffer)?;
    let frame = buffer.load()?.last(buffer.len().saturating_sub(PREFIX_LEN));
    let Some(len) = len else { return Ok(frame) };
    Storage::filled(len, |out| {
        let inflated = match compression {
            _ if len == 0 => Ok(0),
            Compression::Lz4 => {
                let mut decoder = lz4_flex::frame::FrameDecoder::new(frame.bytes());
                decoder.read_exact(out).and_then(|()| Ok(len + decoder.read(&mut [0])?))
            }
            #[cfg(feature = "zstd")]
            Compression::Zstd => zstd::bulk::decompress_to_buffer(frame.bytes(), out),
            _ => return Err(error!(Unsupported, "Zstandard needs the feature `zstd`")),
        };
        match inflated {
            Ok(inflated) if inflated == len => Ok(()),
            Ok(_) => Err(error!(
                Malformed,
                "a compressed buffer doesn't have the {len} bytes that it claims"
            )),
            Err(cause) => Err(error!(Malformed, "a compressed buffer is damaged: {cause}")),
        }
    })
}

pub(super) fn compress(bytes: &[u8], compression: Compression) -> Result<Vec<u8>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let mut buffer = crate::base::reserved_vec(PREFIX_LEN + bytes.len())?;
    buffer.extend((bytes.len() as i64).to_le_bytes());
    match compression {
        #[cfg(feature = "zstd")]
        Compression::Zstd => zstd::stream::copy_encode(bytes, &mut buffer, 1)?,
        _ => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(&mut buffer);
            encoder.write_all(bytes)?;
            encoder.finish().map_err(std::io::Error::from)?;
        }
    }
    Ok(buffer)
}
