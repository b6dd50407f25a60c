//! Asks Linux for huge pages under a large new buffer. Otherwise the faults on its small pages take
//! longer than filling it; docs/performance.md has the figures.
#![allow(unsafe_code)]

/// A smaller buffer holds few whole huge pages, and is often memory that the allocator has used before.
const MIN_BYTES: usize = 8 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// This is only a hint, which changes no byte and may be ignored.
pub fn prefer_huge_pages<T>(buffer: &mut [T]) {
    let (start, len) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
    if len < MIN_BYTES {
        return;
    }
    let to_boundary = start.addr().wrapping_neg() % HUGE_PAGE;
    let whole_pages = (len - to_boundary) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range lies within `buffer`, which we hold exclusively, and this advice leaves its
    // contents and its protection as they are.
    unsafe { libc::madvise(start.add(to_boundary).cast(), whole_pages, libc::MADV_HUGEPAGE) };
}

#[test]
fn the_hint_changes_no_byte() {
    let bytes = [1, 2, 3].repeat(MIN_BYTES / 2);
    let mut buffer = bytes.clone();
    prefer_huge_pages(&mut buffer[1..]);
    assert!(buffer == bytes);
}
