//! Reads LZF, which h5py writes, and Blosc's own codec.

use super::compression::{check_len, cut_short, damaged};
use crate::base::Result;

/// Blosc's own codec is LZF with longer and farther matches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lz {
    Lzf,
    Blosc,
}

/// Each run of literals, and each match, starts with a byte that tells which it is.
pub(super) fn inflate_lz(kind: Lz, stored: &[u8], plain: &mut [u8]) -> Result<()> {
    const FAR: usize = (31 << 8) + 255;
    let (mut rest, mut done) = (stored, 0);
    let next = |rest: &mut &[u8]| {
        rest.split_off_first().map(|byte| usize::from(*byte)).ok_or_else(cut_short)
    };
    while !rest.is_empty() {
        // The first is always a run.
        let control = next(&mut rest)? & if done == 0 { 31 } else { 255 };
        let mut len = if control < 32 { control + 1 } else { (control >> 5) + 2 };
        if control < 32 {
            let literals = rest.split_off(..len).ok_or_else(cut_short)?;
            plain
                .get_mut(done..done + len)
                .ok_or_else(|| damaged("it is too long"))?
                .copy_from_slice(literals);
        } else {
            let mut goes_on = control >> 5 == 7;
            while goes_on {
                let more = next(&mut rest)?;
                (len, goes_on) = (len + more, more == 255 && kind == Lz::Blosc);
            }
            let back = match ((control & 31) << 8) + next(&mut rest)? {
                FAR if kind == Lz::Blosc => FAR + (next(&mut rest)? << 8) + next(&mut rest)?,
                near => near,
            };
            let start = done.checked_sub(back + 1).filter(|_| len <= plain.len() - done);
            repeat(plain, start.ok_or_else(|| damaged("a match lies outside it"))?, done, len);
        }
        done += len;
    }
    check_len(done, plain.len())
}

/// Copies `len` bytes from `start` to `end`. What has been copied is copied on, if they overlap.
fn repeat(plain: &mut [u8], start: usize, mut end: usize, mut len: usize) {
    while len > 0 {
        let step = len.min(end - start);
        plain.copy_within(start..start + step, end);
        (end, len) = (end + step, len - step);
    }
}
