//! The kernels in which AVX2 intrinsics beat what the compiler makes of a plain loop. Their safe
//! twins are in [`planes`](super::planes) and [`lines`](super::lines); docs/performance.md has the
//! figures of both.
#![allow(unsafe_code)]

mod channels;
mod pixels;
mod shuffle;
mod transpose;

use std::arch::x86_64::*;

use super::Kernel;
use super::blocks::{self, Blocks, Registers};
use super::grid::{Grid, STREAMS};
use super::lines::{Line, RowKernel};
use super::pattern::{LANE, Pattern};
use super::planes::PlaneKernel;

const LINE: usize = 64;
/// A smaller output is better left in the cache.
const LARGE_BYTES: usize = 8 << 20;

/// There is one only if the processor has AVX2.
#[derive(Clone, Copy)]
pub(super) struct Avx2 {
    output_bytes: usize,
}

impl Avx2 {
    pub fn detect(output_bytes: usize) -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self { output_bytes })
    }

    fn is_large(self) -> bool {
        self.output_bytes >= LARGE_BYTES
    }

    /// For elements that fit two lanes and that no riffle takes, if the cache holds the output.
    pub fn spiller(self, source: &super::Strided<'_>) -> Option<Kernel> {
        (!self.is_large() && (5..=2 * LANE).contains(&source.width)).then_some(())?;
        let blocks = Blocks::new(Grid::of(source)?, source.width);
        // SAFETY: it needs only AVX2, which `detect` found.
        Some(Box::new(move |bytes, out| unsafe { self.run_blocks::<0>(&blocks, bytes, out) }))
    }

    /// `W` is 1, 2, 4 or 8.
    pub fn transposer<const W: usize>(self, grid: Grid) -> Option<Kernel> {
        if let Some(mut staged) = transpose::Transposer::<W>::new(&grid, self) {
            // SAFETY: it needs only AVX2, which `detect` found.
            return Some(Box::new(move |bytes, out| unsafe { staged.run(&grid, bytes, out) }));
        }
        let blocks = Blocks::new(grid, W);
        // SAFETY: the same.
        Some(Box::new(move |bytes, out| unsafe { self.run_blocks::<W>(&blocks, bytes, out) }))
    }

    #[target_feature(enable = "avx2")]
    fn run_blocks<const W: usize>(self, blocks: &Blocks, bytes: &[u8], out: &mut [u8]) {
        blocks.run::<W>(self, bytes, out);
    }

    /// It does nothing unless the elements have three bytes.
    pub fn pixels(self, grid: &Grid, bytes: &[u8], width: usize, out: &mut [u8]) -> Option<()> {
        // SAFETY: it needs only AVX2, which `detect` found.
        let block = |streams: [&[u8]; STREAMS], _, places: &[usize], out: &mut [u8]| unsafe {
            pixels::block(streams, places, out)
        };
        (width == 3).then(|| grid.copy_blocks(bytes, width, out, block))
    }

    pub fn shuffler(self, pattern: Pattern) -> Option<Kernel> {
        let shuffler = shuffle::Shuffler::new(pattern, self.is_large())?;
        Some(Box::new(move |bytes, out| {
            for (origin, corner) in shuffler.pattern.lines() {
                // SAFETY: it needs only AVX2, which `detect` found.
                unsafe { shuffler.line(bytes, origin, &mut out[corner..]) };
            }
        }))
    }

    /// For the planes of [`deinterleave`](super::planes::deinterleave).
    pub fn deinterleaver<const W: usize, const K: usize>(self) -> Option<PlaneKernel<W>> {
        matches!(W, 1 | 2 | 4).then_some(())?;
        // SAFETY: it needs only AVX2, which `detect` found.
        Some(Box::new(move |plane, out| unsafe {
            channels::deinterleave::<W, K>(plane, out, self.is_large())
        }))
    }

    /// Gathers a long line past the cache, if the output is large; else it does nothing.
    pub fn stream_line<const W: usize, const STEP: isize>(
        self,
        line: Line<'_, W, STEP>,
        out: &mut [[u8; W]],
    ) -> Option<()> {
        // SAFETY: it needs only AVX2, which `detect` found.
        self.is_worth_streaming(out.len() * W).then(|| unsafe { stream_line(line, out) })
    }

    /// For long rows of a large output. `memcpy` would see only a row, and so go through the cache.
    pub fn row_streamer(self, row_bytes: usize) -> Option<RowKernel> {
        // SAFETY: it needs only AVX2, which `detect` found.
        self.is_worth_streaming(row_bytes)
            .then_some(|out, elements| unsafe { stream_row(elements, out) })
    }

    fn is_worth_streaming(self, line_bytes: usize) -> bool {
        self.is_large() && line_bytes >= 8 * PIECE
    }
}

#[target_feature(enable = "avx2")]
fn stream_row(elements: &[u8], out: &mut [u8]) {
    let _fence = Fence;
    let start = out.as_ptr().addr().wrapping_neg() % LINE;
    out[..start].copy_from_slice(&elements[..start]);
    // A load waits for a store just before it to the same place in another page, and a short header
    // puts the output just there. So several lines are loaded before any is stored.
    let (groups, rest) = elements[start..].as_chunks::<{ 4 * LINE }>();
    let (places, rest_place) = out[start..].as_chunks_mut::<{ 4 * LINE }>();
    for (&group, place) in groups.iter().zip(places) {
        // SAFETY: the kernel holds its fence, reads no output, and writes each byte once.
        unsafe { stream(&group, place) };
    }
    let lines = rest.len() - rest.len() % LINE;
    // SAFETY: the kernel holds its fence, reads no output, and writes each byte once.
    unsafe { stream(&rest[..lines], &mut rest_place[..lines]) };
    rest_place[lines..].copy_from_slice(&rest[lines..]);
}

/// The bytes of a line that are staged at a time.
const PIECE: usize = 512;

#[target_feature(enable = "avx2")]
fn stream_line<const W: usize, const STEP: isize>(line: Line<'_, W, STEP>, out: &mut [[u8; W]]) {
    let _fence = Fence;
    let out = out.as_flattened_mut();
    // Pieces start at cache lines, which may split an element, so one line more is staged.
    let mut stage = [0; PIECE + LINE];
    let mut start = out.as_ptr().addr().wrapping_neg() % LINE;
    line.copy(0, stage[..LINE].as_chunks_mut().0);
    out[..start].copy_from_slice(&stage[..start]);
    while start + stage.len() + W < out.len() {
        line.copy_before_last(start / W, stage.as_chunks_mut().0);
        // SAFETY: the kernel holds its fence, reads no output, and writes each byte once.
        unsafe { stream(&stage[start % W..][..PIECE], &mut out[start..][..PIECE]) };
        start += PIECE;
    }
    let whole = start.div_ceil(W);
    line.copy(start / W, stage[..W].as_chunks_mut().0);
    out[start..whole * W].copy_from_slice(&stage[start % W..][..whole * W - start]);
    line.copy(whole, out[whole * W..].as_chunks_mut().0);
}

/// Copies to whole, aligned cache lines past the cache, which spares reading them first.
///
/// # Safety
///
/// The caller holds a [`Fence`], and nothing touches `to` again before that drops.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn stream(from: &[u8], to: &mut [u8]) {
    let lines: &mut [[__m256i; 2]] = bytemuck::cast_slice_mut(to);
    for (line, from) in lines.iter_mut().zip(from.as_chunks::<LINE>().0) {
        for (to, vector) in line.iter_mut().zip(bytemuck::cast::<_, [__m256i; 2]>(*from)) {
            // SAFETY: `to` is a reference, so it is aligned and writable; the fence is the caller's.
            #[cfg(not(miri))]
            unsafe {
                _mm256_stream_si256(to, vector)
            };
            #[cfg(miri)]
            {
                *to = vector;
            }
        }
    }
}

/// Orders streamed stores before all later accesses, also if a panic unwinds.
struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has SSE.
        #[cfg(not(miri))]
        unsafe {
            _mm_sfence()
        };
    }
}

// SAFETY: these vectors are their bytes.
unsafe impl Registers for Avx2 {
    type Lane = __m128i;
    type Pair = __m256i;

    #[inline(always)]
    fn load(self, low: &[u8; LANE], high: &[u8; LANE]) -> __m256i {
        // SAFETY: `self` shows AVX2, and each reference has the 16 bytes that are read.
        unsafe { _mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast()) }
    }

    #[inline(always)]
    fn riffle<const W: usize>(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
        // SAFETY: `self` shows AVX2.
        unsafe {
            match W {
                1 => [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)],
                2 => [_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)],
                4 => [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)],
                _ => [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)],
            }
        }
    }

    #[inline(always)]
    fn lanes(self, pair: __m256i) -> [__m128i; 2] {
        bytemuck::cast(pair)
    }

    #[cfg(tensorwire_avx512)]
    #[inline(always)]
    unsafe fn first_rows<const W: usize, const N: usize>(self, panel: &blocks::Panel<'_>) -> usize {
        // SAFETY: it is the caller's panel.
        unsafe { super::vbmi::squares::<W, N>(panel) }
    }
}

/// As [`blocks::transpose_lanes`], for code that is compiled for AVX2 anyway.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_lanes<const W: usize, const N: usize>(vectors: &mut [__m256i; N]) {
    blocks::transpose_lanes::<W, N, _>(Avx2 { output_bytes: 0 }, vectors);
}
