//! Valgrind's client requests (see `valgrind.h` and `memcheck.h`). On a real processor each is a few
//! instructions that do nothing.

#![no_std]

/// For memory that another process or a device will write. Memcheck cannot see that, and would
/// report each use of the data.
#[inline]
pub fn will_be_written(address: *const u8, len: usize) {
    const MAKE_MEM_DEFINED_IF_ADDRESSABLE: usize = u32::from_be_bytes(*b"MC\0\x0b") as usize;
    // Programs give a window the whole address space this way, and memcheck would walk all of it.
    if !address.is_null() {
        request(MAKE_MEM_DEFINED_IF_ADDRESSABLE, [address as usize, len]);
    }
}

/// Unless it is told otherwise, valgrind lets go of a process at `exec`.
pub fn follow_exec() {
    const CLO_CHANGE: usize = 0x1203;
    request(CLO_CHANGE, [c"--trace-children=yes".as_ptr() as usize, 0]);
}

pub fn is_running() -> bool {
    const RUNNING_ON_VALGRIND: usize = 0x1001;
    request(RUNNING_ON_VALGRIND, [0, 0]) != 0
}

/// Returns valgrind's answer, or else 0.
#[inline]
fn request(code: usize, [first, second]: [usize; 2]) -> usize {
    let answer;
    let words = [code, first, second, 0, 0, 0];
    // SAFETY: the rotations add up to whole turns, and the last instruction changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") 0_usize => answer, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") 0_usize => answer, options(nostack),
        );
    }
    answer
}
