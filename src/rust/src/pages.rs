//! Large blocks of memory ask Linux for huge pages. On a million rows, first touching memory in
//! pages of 4 kB takes a quarter of the time of a fit.

use std::alloc::{GlobalAlloc, Layout, System};

/// A block of this many bytes is likely to hold a whole huge page.
#[cfg(target_os = "linux")]
const LARGE: usize = 3 << 20;

#[cfg(target_os = "linux")]
pub fn advised(block: *mut u8, bytes: usize) -> *mut u8 {
    // No system has larger ordinary pages, to which the range must be aligned.
    const PAGE: usize = 1 << 16;
    if bytes >= LARGE && !block.is_null() {
        let skipped = block.align_offset(PAGE);
        let (start, length) = (block.wrapping_add(skipped), (bytes - skipped) / PAGE * PAGE);
        // SAFETY: the range lies within the block, and the advice changes no contents.
        unsafe { libc::madvise(start.cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

#[cfg(not(target_os = "linux"))]
pub fn advised(block: *mut u8, _: usize) -> *mut u8 {
    block
}

struct Advising;

#[global_allocator]
static ALLOCATOR: Advising = Advising;

// SAFETY: every block is the system allocator's.
unsafe impl GlobalAlloc for Advising {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(System.alloc(layout), layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(System.alloc_zeroed(layout), layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        advised(System.realloc(block, layout, bytes), bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}
