//! A compressed IPC buffer: its inflated length as an i64, and then one LZ4 or Zstandard frame.

use std::io::Write;

use byteorder::{ByteOrder, LittleEndian};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use crate::base::{Compression, Result, Storage, error, to_usize};
#[cfg(feature = "zstd")]
use crate::bridge::compressed::zstandard;
use crate::bridge::compressed::{Codec, can_inflate};
use crate::store::{Budget, Region};

pub(in crate::bridge::arrow) const COMPRESSIONS: &[Compression] = &[
    Compression::Lz4,
    #[cfg(feature = "zstd")]
    Compression::Zstd,
];

pub(super) const PREFIX_LEN: usize = 8;
/// As a length, it marks a buffer that was left as it is.
const STORED: i64 = -1;

/// The buffer's length once inflated, or `None` if it was left as it is.
pub(super) fn inflated_len(buffer: &Region<'_>, compression: Compression) -> Result<Option<usize>> {
    if buffer.len() == 0 {
        return Ok(Some(0));
    }
    let prefix = buffer
        .slice(0, PREFIX_LEN)
        .map_err(|_| error!(Malformed, "a compressed buffer has no length"))?;
    match LittleEndian::read_i64(prefix.load()?.bytes()) {
        STORED => Ok(None),
        len => usize::try_from(len)
            .ok()
            .filter(|len| can_inflate(compression, to_usize(buffer.len()), *len))
            .map(Some)
            .ok_or_else(|| {
                error!(Malformed, "a compressed buffer of {} bytes can't have {len}", buffer.len())
            }),
    }
}

/// The length must have been counted as expansion.
pub(super) fn inflate(
    buffer: &Region<'static>,
    compression: Compression,
    budget: Budget,
) -> Result<Region<'static>> {
    let len = inflated_len(buffer, compression)?;
    let prefix_len = buffer.len().min(PREFIX_LEN as u64);
    let frame = buffer.slice(prefix_len, buffer.len() - prefix_len)?;
    let Some(len) = len else { return Ok(frame) };
    let frame = frame.hold()?;
    let inflated = budget.filled(len, |out| {
        let codec = match compression {
            _ if len == 0 => return Ok(()),
            Compression::Lz4 => Codec::Lz4Frame,
            #[cfg(feature = "zstd")]
            Compression::Zstd => Codec::Zstd,
            _ => return Err(error!(Unsupported, "Zstandard needs the feature `zstd`")),
        };
        let inflated = codec.inflate(frame.bytes(), out);
        inflated.map_err(|cause| error!(Malformed, "a compressed buffer is damaged: {cause}"))
    });
    inflated.map(Region::from)
}

/// The stored form of the `len` bytes that `write` gives. Each frame has a checksum of its content.
pub(super) fn compress(
    len: usize,
    compression: Compression,
    budget: Budget,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<Storage<'static>> {
    let mut spool = budget.spool();
    if len > 0 {
        spool.write_all(&(len as i64).to_le_bytes())?;
    }
    match compression {
        _ if len == 0 => {}
        #[cfg(feature = "zstd")]
        Compression::Zstd => zstandard::compress(len, &mut spool, write)?,
        _ => {
            let info = FrameInfo::new().block_size(BlockSize::Max256KB).content_checksum(true);
            let mut encoder = FrameEncoder::with_frame_info(info, &mut spool);
            write(&mut encoder)?;
            encoder.finish().map_err(std::io::Error::from)?;
        }
    }
    spool.into_storage()
}
