//! Reads Blosc 1: blocks that are shuffled, perhaps split by the bytes of their elements, and compressed.

use byteorder::{ByteOrder, LittleEndian};

use super::compression::{check_len, cut_short, damaged};
use super::lz::{Lz, inflate_lz};
use crate::base::{Layout, Result, error, to_usize};
use crate::bridge::compressed::Codec;
use crate::kernels::gather::Strided;
use crate::store::Workspace;

const HEADER_LEN: usize = 16;
const BYTES_SHUFFLED: u8 = 1;
const COPIED: u8 = 2;
const BITS_SHUFFLED: u8 = 4;
const NOT_SPLIT: u8 = 16;

fn number(stored: &[u8], at: usize) -> Result<usize> {
    let bytes = stored.get(at..at.saturating_add(4)).ok_or_else(cut_short)?;
    Ok(to_usize(LittleEndian::read_u32(bytes)))
}

pub(super) fn inflate(stored: &[u8], plain: &mut [u8], spare: &mut Workspace) -> Result<()> {
    let &[version, _, flags, width, ..] = stored else { return Err(cut_short()) };
    let (width, block_len) = (usize::from(width), number(stored, 8)?);
    check_len(number(stored, 4)?, plain.len())?;
    check_len(stored.len(), number(stored, 12)?)?;
    let codec = match (version, flags >> 5) {
        (1 | 2, 0) => None,
        (1 | 2, 1) => Some(Codec::Lz4Block),
        (1 | 2, 2) => Some(Codec::Snappy),
        (1 | 2, 3) => Some(Codec::Zlib),
        (1 | 2, 4) => Some(Codec::Zstd),
        (_, codec) => {
            return Err(error!(
                Unsupported,
                "it is of Blosc's version {version} and codec {codec}"
            ));
        }
    };
    if flags & COPIED != 0 {
        return copy(stored.split_at(HEADER_LEN).1, plain);
    } else if width == 0 || block_len == 0 {
        return Err(damaged("its elements or blocks have no bytes"));
    }
    let may_split = flags & NOT_SPLIT == 0 && width <= 16 && block_len / width >= 128;
    for (index, block) in plain.chunks_mut(block_len).enumerate() {
        let splits = if may_split && block.len() == block_len { width } else { 1 };
        let parts = stored.get(number(stored, HEADER_LEN + 4 * index)?..).ok_or_else(cut_short)?;
        let count = block.len() / width;
        let unshuffle = match flags {
            _ if flags & BYTES_SHUFFLED != 0 && width > 1 => unshuffle_bytes,
            _ if flags & BITS_SHUFFLED != 0 && count % 8 == 0 => unshuffle_bits,
            _ => {
                inflate_parts(parts, splits, codec, block)?;
                continue;
            }
        };
        let shuffled = spare.room(block.len())?;
        inflate_parts(parts, splits, codec, shuffled)?;
        let ((shuffled, odd), (elements, end)) =
            (shuffled.split_at(count * width), block.split_at_mut(count * width));
        end.copy_from_slice(odd);
        if count > 0 {
            unshuffle(shuffled, width, elements)?;
        }
    }
    Ok(())
}

fn copy(stored: &[u8], plain: &mut [u8]) -> Result<()> {
    check_len(stored.len(), plain.len()).map(|()| plain.copy_from_slice(stored))
}

/// Inflates the parts of a block, each of which follows its length. A part that compression wouldn't shrink is stored
/// plain. No `codec` means Blosc's own.
fn inflate_parts(
    mut parts: &[u8],
    count: usize,
    codec: Option<Codec>,
    block: &mut [u8],
) -> Result<()> {
    check_len(block.len(), block.len() / count * count)?;
    for plain in block.chunks_mut(block.len() / count) {
        let len = number(parts, 0)?;
        let (stored, rest) = parts.split_at(4).1.split_at_checked(len).ok_or_else(cut_short)?;
        match codec {
            _ if len == plain.len() => copy(stored, plain)?,
            Some(codec) => codec.inflate(stored, plain).map_err(damaged)?,
            None => inflate_lz(Lz::Blosc, stored, plain)?,
        }
        parts = rest;
    }
    Ok(())
}

/// The first bytes of all the elements come first, then the second ones, and so on.
pub(super) fn unshuffle_bytes(shuffled: &[u8], width: usize, elements: &mut [u8]) -> Result<()> {
    let layout =
        Layout::row_major([width, shuffled.len() / width][..].into(), 1)?.permuted(&[1, 0])?;
    Strided::new(shuffled, &layout).gather(elements);
    Ok(())
}

/// The same for each bit of each byte, lowest first.
fn unshuffle_bits(shuffled: &[u8], width: usize, elements: &mut [u8]) -> Result<()> {
    let row_len = shuffled.len() / width / 8;
    for (byte, rows) in shuffled.chunks_exact(8 * row_len).enumerate() {
        for (group, eight) in elements.chunks_exact_mut(8 * width).enumerate() {
            let column = rows.iter().skip(group).step_by(row_len).rev();
            let mut square = column.fold(0, |square, row| square << 8 | u64::from(*row));
            // Transposes 8 by 8 bits, by swapping the corners of ever larger squares.
            for (shift, mask) in
                [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)]
            {
                let differing = (square ^ (square >> shift)) & mask;
                square ^= differing ^ (differing << shift);
            }
            eight
                .iter_mut()
                .skip(byte)
                .step_by(width)
                .zip(square.to_le_bytes())
                .for_each(|(out, own)| *out = own);
        }
    }
    Ok(())
}
