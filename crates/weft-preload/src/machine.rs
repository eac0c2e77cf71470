//! The parts that need assembly.

use std::arch::{global_asm, naked_asm};
use std::ffi::{c_char, c_int, c_void};

use crate::dlopen::prepare;

/// The real `dlopen` searches the RUNPATH of whoever called it, which it tells by the return
/// address. So this one does not call it, but jumps to it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(_name: *const c_char, _flags: c_int) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "mov rdx, [rsp]",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {prepare}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "jmp rax",
        ".cfi_endproc",
        prepare = sym prepare,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "mov x2, x30",
        "stp x29, x30, [sp, #-32]!",
        ".cfi_adjust_cfa_offset 32",
        ".cfi_offset x30, -24",
        "stp x0, x1, [sp, #16]",
        "bl {prepare}",
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]",
        "ldp x29, x30, [sp], #32",
        ".cfi_adjust_cfa_offset -32",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        prepare = sym prepare,
    );
}

extern "C" fn no_unwinding() -> ! {
    std::process::abort()
}

// Rust's standard library takes its unwinder from libgcc_s. Loaded for this library's sake, the
// system's copy would come before a newer one that the program's libraries bring.
global_asm!(
    ".irp name, Backtrace, DeleteException, FindEnclosingFunction, GetCFA, GetDataRelBase, GetIP, \
     GetIPInfo, GetLanguageSpecificData, GetRegionStart, GetTextRelBase, RaiseException, Resume, \
     SetGR, SetIP",
    ".globl _Unwind_\\name",
    ".hidden _Unwind_\\name",
    "_Unwind_\\name:",
    ".endr",
    #[cfg(target_arch = "x86_64")]
    "jmp {stop}",
    #[cfg(target_arch = "aarch64")]
    "b {stop}",
    stop = sym no_unwinding,
);
