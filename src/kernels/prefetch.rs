//! Asking for memory early. A processor only guesses what comes next if it is read in plain order.
#![allow(unsafe_code)]

/// This is only a hint, so the range may lie past the bytes.
#[inline(always)]
#[allow(unused_variables)]
pub(super) fn prefetch(bytes: &[u8], start: usize, len: usize) {
    #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
    for line in 0..len.div_ceil(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        let address = bytes.as_ptr().wrapping_add(start).wrapping_add(line * 64);
        // SAFETY: every x86-64 processor has it, and it accesses no memory and never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }
}
