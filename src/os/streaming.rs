//! Copying in bulk, and steering the cache.

use std::ptr;

const LINE: usize = 64;
/// Further on, a copy is long enough for the processor's own prefetching.
const MOST_PREFETCHED: usize = 4096;

fn lines(start: *const u8, bytes: usize) -> impl Iterator<Item = *const u8> {
    (0..bytes.min(MOST_PREFETCHED).div_ceil(LINE)).map(move |line| start.wrapping_add(line * LINE))
}

/// Starts to fetch the first lines of what this core is about to read. Any address will do.
#[inline]
pub fn prefetch(start: *const u8, bytes: usize) {
    for _line in lines(start, bytes) {
        // SAFETY: a prefetch changes nothing that a program can see, and never faults.
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        unsafe {
            std::arch::asm!("prefetcht1 [{}]", in(reg) _line, options(nostack, readonly, preserves_flags))
        };
    }
}

/// The same, for what it is about to write.
#[inline]
pub fn prefetch_for_writing(start: *const u8, bytes: usize) {
    for _line in lines(start, bytes) {
        // SAFETY: as in `prefetch`.
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags))
        };
    }
}

/// Copies past the cache, which is faster when the destination would not stay there anyway.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
pub unsafe fn copy_streaming(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if bytes >= 4096 && is_x86_feature_detected!("avx") {
        // SAFETY: the caller's contract, and both of the conditions above.
        return unsafe { copy_streaming_avx(from, to, bytes) };
    }
    // SAFETY: the caller's contract.
    unsafe { ptr::copy_nonoverlapping(from, to, bytes) }
}

/// # Safety
/// As for `ptr::copy_nonoverlapping`; also the processor has AVX, and `bytes` is at least 64.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn copy_streaming_avx(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
    /// The processor's own prefetching stops at the end of each page.
    const AHEAD: usize = 2048;
    let head = to.addr().wrapping_neg() % 64;
    let tail = bytes - (bytes - head) % 64;
    // SAFETY: the three parts cover `0..bytes` exactly, and the middle one starts at an aligned destination. The fence
    // puts the streaming stores before any later release by this thread.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        prefetch(from, AHEAD);
        for at in (head..tail).step_by(64) {
            if at + AHEAD < bytes {
                prefetch(from.add(at + AHEAD), 1);
            }
            let line = [_mm256_loadu_si256(from.add(at).cast()), _mm256_loadu_si256(from.add(at + 32).cast())];
            _mm256_stream_si256(to.add(at).cast(), line[0]);
            _mm256_stream_si256(to.add(at + 32).cast(), line[1]);
        }
        _mm_sfence();
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), bytes - tail);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_streaming_copy_is_exact_at_every_alignment() {
        let from: Vec<u8> = (0..9000).map(|i| (i % 251 + 1) as u8).collect();
        for (start, bytes) in (0..70).flat_map(|start| [0, 63, 4096, 4097, 8191].map(|bytes| (start, bytes))) {
            let (mut to, mut expected) = (vec![0; 9000], vec![0; 9000]);
            // SAFETY: both ranges lie within their vectors.
            unsafe { super::copy_streaming(from[3..].as_ptr(), to[start..].as_mut_ptr(), bytes) };
            expected[start..start + bytes].copy_from_slice(&from[3..3 + bytes]);
            assert!(to == expected, "{bytes} bytes at {start}");
        }
    }
}
