//! The plain copy of a payload.

use std::ops::Range;

const PAGE: usize = 4096;
/// Up to this length, glibc copies with vectors.
const PIECE: usize = 2048;
/// On a Zen 3 or 4, `rep movsb` takes ten to twenty times as long if the output is this far ahead of
/// the source within a page. A short header between two large allocations puts it just there.
const SLOW_LEADS: Range<usize> = 1..32;

/// As `copy_from_slice`, at about the same speed wherever `out` lies.
#[inline(always)]
pub(crate) fn copy_payload(out: &mut [u8], bytes: &[u8]) {
    let lead = out.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr()) % PAGE;
    if bytes.len() > PIECE && SLOW_LEADS.contains(&lead) && bytes.len() < slow_copies_end() {
        copy_in_pieces(out, bytes);
    } else {
        out.copy_from_slice(bytes);
    }
}

/// On AMD's processors, glibc uses that instruction up to the size of the second-level cache. Any
/// other copy is faster whole than in pieces.
fn slow_copies_end() -> usize {
    // Only AMD's have SSE4a, and that cache doubled when they got AVX-512.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sse4a") {
        return if is_x86_feature_detected!("avx512f") { 1 << 20 } else { 512 << 10 };
    }
    0
}

#[inline(never)]
fn copy_in_pieces(out: &mut [u8], bytes: &[u8]) {
    for (place, piece) in out.chunks_mut(PIECE).zip(bytes.chunks(PIECE)) {
        place.copy_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_arrives_whole_at_every_place_in_a_page() {
        let bytes: Vec<u8> = (0..3 * PIECE + 5).map(|at| (at % 251) as u8).collect();
        let mut buffer = vec![0; PAGE + bytes.len()];
        for start in 0..PAGE {
            let out = &mut buffer[start..][..bytes.len()];
            for copy in [copy_payload, copy_in_pieces] {
                out.fill(0);
                copy(out, &bytes);
                assert_eq!(out, bytes);
            }
        }
    }
}
