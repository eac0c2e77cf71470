//! Gets the registers of another process's thread, in a way that its program does not notice.
//!
//! A stop through ptrace needs no signal. But it makes some system calls fail with `EINTR`, such as
//! `epoll_wait`, and cuts a long `write` short. So a thread that is blocked in any call but those
//! that the kernel resumes is not stopped. `/proc` has its program counter and its stack pointer.

use std::io;
use std::mem::MaybeUninit;
use std::path::Path;
use std::time::{Duration, Instant};

use framehop::UnwindRegsNative;
use libc::{c_long, c_void};

/// On a crowded host, a thread has to wait for a core before it can stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a thread may wake while its stack is read.
const ATTEMPTS: usize = 20;

/// These go on after a stop, with what is left of their time-outs.
const RESUMED_CALLS: &[c_long] = &[
    libc::SYS_clock_nanosleep,
    libc::SYS_futex,
    libc::SYS_nanosleep,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigsuspend,
    libc::SYS_sched_yield,
    libc::SYS_wait4,
    libc::SYS_waitid,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_pause,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_select,
];

/// These have done nothing if they fail with `EINTR`.
#[cfg(target_arch = "x86_64")]
const REPEATABLE_CALLS: &[c_long] = &[
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_epoll_wait,
    libc::SYS_io_getevents,
    libc::SYS_read,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_write,
];

/// Stands for a frame pointer that is not known. A zero would pass for the end of the stack.
const UNKNOWN_FP: u64 = 1;

/// What unwinding starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// The link register, where there is one.
    pub lr: u64,
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    fn from_ptrace(all: libc::user_regs_struct) -> Self {
        Self { pc: all.rip, sp: all.rsp, fp: all.rbp, lr: 0 }
    }

    pub(crate) fn native(self) -> UnwindRegsNative {
        UnwindRegsNative::new(self.pc, self.sp, self.fp)
    }

    /// As they would be if a function that has just been entered returned.
    pub(crate) fn after_return(self, read: impl FnOnce(u64) -> Result<u64, ()>) -> Option<Self> {
        Some(Self { pc: read(self.sp).ok()?, sp: self.sp + 8, ..self })
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    fn from_ptrace(all: libc::user_regs_struct) -> Self {
        Self { pc: all.pc, sp: all.sp, fp: all.regs[29], lr: all.regs[30] }
    }

    pub(crate) fn native(self) -> UnwindRegsNative {
        // Above the 48 bits of an address, a return address may hold a signature.
        let mask = framehop::aarch64::PtrAuthMask(u64::MAX >> 16);
        UnwindRegsNative::new_with_ptr_auth_mask(mask, self.lr, self.sp, self.fp)
    }

    /// As they would be if a function that has just been entered returned.
    pub(crate) fn after_return(self, _: impl FnOnce(u64) -> Result<u64, ()>) -> Option<Self> {
        Some(Self { pc: self.lr, ..self })
    }
}

/// Runs `look` while the thread, which `folder` in `/proc` describes, stands still.
pub(crate) fn inspect<T>(id: i32, folder: &Path, look: impl Fn(Registers) -> T) -> io::Result<T> {
    let read_state = || std::fs::read_to_string(folder.join("syscall"));
    for _ in 0..ATTEMPTS {
        let state = read_state()?;
        let blocked = parse_blocked(&state);
        // The number is negative if the thread is blocked outside any call.
        if blocked.is_none_or(|(call, _)| call < 0 || RESUMED_CALLS.contains(&call)) {
            match Stopped::new(id) {
                Ok(stopped) => {
                    let all = stopped.registers()?;
                    #[cfg(target_arch = "x86_64")]
                    stopped.repeat_interrupted_call(&all);
                    return Ok(look(Registers::from_ptrace(all)));
                }
                Err(error) if blocked.is_none() => return Err(error),
                // A debugger has it.
                Err(_) => {}
            }
        }
        let seen = blocked.map(|(_, registers)| look(registers));
        if let Some(seen) = seen.filter(|_| read_state().is_ok_and(|now| now == state)) {
            return Ok(seen);
        }
    }
    Err(io::Error::other("it wakes too often"))
}

/// The line has the call's number first, and the stack pointer and the program counter last.
fn parse_blocked(state: &str) -> Option<(c_long, Registers)> {
    let [call, .., sp, pc] = Vec::from_iter(state.split_whitespace())[..] else { return None };
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    let registers = Registers { pc: number(pc)?, sp: number(sp)?, fp: UNKNOWN_FP, lr: 0 };
    Some((call.parse().ok()?, registers))
}

/// The thread goes on when this is dropped, or when this process dies.
struct Stopped {
    id: i32,
    /// One that was on its way to the thread, and has stopped it instead.
    signal: i32,
}

impl Stopped {
    fn new(id: i32) -> io::Result<Self> {
        request(libc::PTRACE_SEIZE, id, 0)?;
        let mut stopped = Self { id, signal: 0 };
        request(libc::PTRACE_INTERRUPT, id, 0)?;
        let (deadline, mut status) = (Instant::now() + STOP_TIMEOUT, 0);
        // SAFETY: the call writes only to `status`.
        while unsafe { libc::waitpid(id, &mut status, libc::__WALL | libc::WNOHANG) } == 0 {
            if Instant::now() > deadline {
                return Err(io::Error::other("it is busy in the kernel"));
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        let is_event = status >> 16 != 0;
        if libc::WIFSTOPPED(status) && !is_event {
            stopped.signal = libc::WSTOPSIG(status);
        }
        Ok(stopped)
    }

    /// The thread may have entered a call after it was seen to run. The kernel makes the call again
    /// for this result, unless a signal's handler runs first.
    #[cfg(target_arch = "x86_64")]
    fn repeat_interrupted_call(&self, all: &libc::user_regs_struct) {
        const ERESTARTNOHAND: c_long = 514;
        let (call, result) = (all.orig_rax as c_long, all.rax as c_long);
        if result == -c_long::from(libc::EINTR) && REPEATABLE_CALLS.contains(&call) {
            let place = std::mem::offset_of!(libc::user_regs_struct, rax);
            // SAFETY: the request touches no memory of this process.
            unsafe { libc::ptrace(libc::PTRACE_POKEUSER, self.id, place, -ERESTARTNOHAND) };
        }
    }

    fn registers(&self) -> io::Result<libc::user_regs_struct> {
        let mut all = MaybeUninit::<libc::user_regs_struct>::zeroed();
        let mut space =
            libc::iovec { iov_base: all.as_mut_ptr().cast(), iov_len: size_of_val(&all) };
        let set = libc::NT_PRSTATUS as usize;
        // SAFETY: the kernel writes only within `space`, and the fields are plain numbers.
        unsafe {
            check(libc::ptrace(libc::PTRACE_GETREGSET, self.id, set, &raw mut space))?;
            Ok(all.assume_init())
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = request(libc::PTRACE_DETACH, self.id, self.signal as usize);
    }
}

/// For the requests whose data is a number.
fn request(request: libc::c_uint, id: i32, data: usize) -> io::Result<()> {
    // SAFETY: such a request touches no memory of this process.
    check(unsafe { libc::ptrace(request, id, std::ptr::null_mut::<c_void>(), data) })
}

fn check(result: c_long) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
