//! glibc's allocator, which by default keeps freed buffers of up to 32 MiB, for each thread apart, and so
//! would take the process far past its bound on memory.
#![allow(unsafe_code)]

/// Large buffers go back to the system at once. Those of a usual request stay, which spares their page faults.
pub fn tune() {
    // SAFETY: `mallopt` takes only integers, and `main` calls this before there is another thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_ARENA_MAX, 4);
    }
}
