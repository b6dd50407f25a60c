//! The registers of arm64, for [`blocks`](super::blocks).
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::blocks::Registers;
use super::pattern::LANE;

/// This module is compiled only for targets that have NEON.
#[derive(Clone, Copy)]
pub(super) struct Neon;

/// Zips two lanes as vectors of another type.
macro_rules! zip {
    ($a:expr, $b:expr, $first:ident, $second:ident, $from:ident, $to:ident) => {
        [$to($first($from($a), $from($b))), $to($second($from($a), $from($b)))]
    };
}

// SAFETY: these vectors are their bytes.
unsafe impl Registers for Neon {
    type Lane = uint8x16_t;
    type Pair = [uint8x16_t; 2];

    #[inline(always)]
    fn load(self, low: &[u8; LANE], high: &[u8; LANE]) -> Self::Pair {
        // SAFETY: the target has NEON, and each reference has the 16 bytes that are read.
        unsafe { [vld1q_u8(low.as_ptr()), vld1q_u8(high.as_ptr())] }
    }

    #[inline(always)]
    fn riffle<const W: usize>(self, a: Self::Pair, b: Self::Pair) -> [Self::Pair; 2] {
        // SAFETY: the target has NEON, and these touch no memory.
        let lane = |a, b| unsafe {
            match W {
                1 => [vzip1q_u8(a, b), vzip2q_u8(a, b)],
                2 => zip!(a, b, vzip1q_u16, vzip2q_u16, vreinterpretq_u16_u8, vreinterpretq_u8_u16),
                4 => zip!(a, b, vzip1q_u32, vzip2q_u32, vreinterpretq_u32_u8, vreinterpretq_u8_u32),
                _ => zip!(a, b, vzip1q_u64, vzip2q_u64, vreinterpretq_u64_u8, vreinterpretq_u8_u64),
            }
        };
        let (low, high) = (lane(a[0], b[0]), lane(a[1], b[1]));
        [[low[0], high[0]], [low[1], high[1]]]
    }

    #[inline(always)]
    fn lanes(self, pair: Self::Pair) -> Self::Pair {
        pair
    }
}
