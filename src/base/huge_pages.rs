//! Asks Linux for huge pages under a large new buffer. Otherwise the faults on its small pages take
//! longer than filling it; docs/performance.md has the figures.
#![allow(unsafe_code)]

/// From this size on, glibc never reuses memory that is already touched.
const MIN_BYTES: usize = 32 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// This is only a hint, which changes no byte and may be ignored.
pub fn prefer_huge_pages(buffer: &mut [u8]) {
    if buffer.len() < MIN_BYTES {
        return;
    }
    let to_boundary = buffer.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let pages = buffer[to_boundary..].as_chunks_mut::<HUGE_PAGE>().0;
    // SAFETY: the range lies within `buffer`, which we hold exclusively, and this advice leaves its
    // contents and its protection as they are.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE) };
}

#[test]
fn the_hint_changes_no_byte() {
    let bytes = [1, 2, 3].repeat(MIN_BYTES / 2);
    let mut buffer = bytes.clone();
    prefer_huge_pages(&mut buffer[1..]);
    assert!(buffer == bytes);
}
