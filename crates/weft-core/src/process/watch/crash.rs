//! Gets a crashed rank its backtrace.
//!
//! The heap, the stack and any lock may be ruined. So the handler has a stack of its own, and only
//! makes system calls: it sends its registers to the agent or the monitor, and waits while another
//! process reads its memory. It then dies as it would have.

use std::ffi::{CString, c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, siginfo_t, ucontext_t};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{PTracer, getpid, set_ptracer};
use weft_pmi::watch::{CRASH_FLAG, CRASH_TIMEOUT, Crash, Watch};

const SIGNALS: [c_int; 5] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT];
/// No page of it is touched before a crash.
const STACK_SIZE: usize = 64 << 10;
const NO_SOCKET: RawFd = -1;

/// The process that has joined the job. One that it forks is no rank.
static RANK: AtomicI32 = AtomicI32::new(0);
static SOCKET: AtomicI32 = AtomicI32::new(NO_SOCKET);
static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
/// The `weft` program, for a job of one that nothing watches.
static PROGRAM: OnceLock<CString> = OnceLock::new();

/// Drop it before the [`Watch`] whose socket it uses.
pub struct CrashHandler(());

impl CrashHandler {
    /// Takes only the signals that the program and its runtime have left alone.
    pub fn install(watch: Option<&Watch>, job_size: u32) -> Option<Self> {
        // Valgrind prints a backtrace itself, and only it can read the program's stack.
        if weft_valgrind::is_running() {
            return None;
        }
        match watch {
            Some(watch) => SOCKET.store(watch.as_fd().as_raw_fd(), Relaxed),
            // Nothing would stop every rank of a larger job from printing one.
            None if job_size > 1 => return None,
            None => {
                let program = weft_settings::tree::program()?.into_os_string().into_vec();
                let _ = PROGRAM.set(CString::new(program).ok()?);
            }
        }
        RANK.store(getpid().as_raw_pid(), Relaxed);
        for signal in SIGNALS.into_iter().filter(|&signal| handler_of(signal) == libc::SIG_DFL) {
            if signal == SIGSEGV {
                provide_stack();
            }
            set_handler(signal, own_handler());
        }
        Some(Self(()))
    }
}

impl Drop for CrashHandler {
    fn drop(&mut self) {
        SOCKET.store(NO_SOCKET, Relaxed);
    }
}

/// Whether a thread is in the handler, and will end the process.
pub fn has_crashed() -> bool {
    HAS_CRASHED.load(Relaxed)
}

/// Has a forked child close the socket of the [`Watch`], whose end tells of this rank's death.
pub fn keep_socket_from_children() {
    extern "C" fn close_socket() {
        // SAFETY: the child is no rank, so nothing in it uses the socket. -1 is refused harmlessly.
        unsafe { libc::close(SOCKET.swap(NO_SOCKET, Relaxed)) };
    }
    // SAFETY: the handler only makes a system call, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(close_socket)) };
}

fn own_handler() -> libc::sighandler_t {
    on_crash as *const () as libc::sighandler_t
}

/// Asks the kernel, since a sanitizer's `sigaction` hides the sanitizer's own handlers.
fn handler_of(signal: c_int) -> libc::sighandler_t {
    let mut action = [libc::SIG_IGN; 4];
    // SAFETY: with no new action the call only writes the present one, which is four words with the
    // handler first.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, null::<c_void>(), &raw mut action, 8) };
    action[0]
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: all zeros is a valid `sigaction`. The handler is the default, or `on_crash`, whose
    // signature suits `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, null_mut());
    }
}

/// Lets the handler run after this thread's stack has overflowed.
fn provide_stack() {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the first call only writes `stack`. The mapping is new, and is never unmapped.
    unsafe {
        libc::sigaltstack(null(), &mut stack);
        if stack.ss_flags & libc::SS_DISABLE != 0
            && let Ok(ss_sp) =
                rustix::mm::mmap_anonymous(null_mut(), STACK_SIZE, access, MapFlags::PRIVATE)
        {
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: STACK_SIZE },
                null_mut(),
            );
        }
    }
}

extern "C" fn on_crash(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let pid = getpid().as_raw_pid();
    // A later handler may call the one that it has replaced, and with any arguments.
    let is_from_kernel = handler_of(signal) == own_handler();
    if is_from_kernel && pid == RANK.load(Relaxed) {
        if HAS_CRASHED.swap(true, Relaxed) {
            // Another thread is being reported, and will end the process.
            std::thread::sleep(CRASH_TIMEOUT);
        } else {
            // SAFETY: the kernel has passed these, because of `SA_SIGINFO`.
            report(unsafe { describe(&*info, &*context.cast()) });
        }
    }
    set_handler(signal, libc::SIG_DFL);
    // The signal is blocked until this returns. So the core dump shows the fault and not the handler.
    // SAFETY: the first call only reads `info`, which the kernel has passed.
    unsafe {
        let thread = rustix::thread::gettid().as_raw_pid();
        if !is_from_kernel
            || libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, thread, signal, info) != 0
        {
            libc::raise(signal);
        }
    }
}

fn describe(info: &siginfo_t, context: &ucontext_t) -> Crash {
    let all = &context.uc_mcontext;
    #[cfg(target_arch = "x86_64")]
    let registers = {
        let register = |index: c_int| all.gregs[index as usize] as u64;
        [register(libc::REG_RIP), register(libc::REG_RSP), register(libc::REG_RBP), 0]
    };
    #[cfg(target_arch = "aarch64")]
    let registers = [all.pc, all.sp, all.regs[29], all.regs[30]];
    let is_bad_access =
        matches!(info.si_signo, SIGSEGV | SIGBUS) && (1..libc::SI_KERNEL).contains(&info.si_code);
    // SAFETY: for a bad access, the kernel fills in this member of the union.
    let address = is_bad_access.then(|| unsafe { info.si_addr() } as u64);
    Crash { signal: info.si_signo, address, registers }
}

fn report(crash: Crash) {
    // Under Yama. The reader is no ancestor, and its id is not known here.
    let _ = set_ptracer(PTracer::Any);
    match SOCKET.load(Relaxed) {
        NO_SOCKET => {
            if let Some(socket) = PROGRAM.get().and_then(start_reader) {
                crash.report(socket.as_fd());
            }
        }
        // SAFETY: the socket is open until the `CrashHandler` is dropped.
        socket => crash.report(unsafe { BorrowedFd::borrow_raw(socket) }),
    }
}

/// Returns the socket that is its standard input.
fn start_reader(program: &CString) -> Option<OwnedFd> {
    let (near, far) = UnixStream::pair().ok()?;
    let (arguments, environment) = ([program.as_ptr(), CRASH_FLAG.as_ptr(), null()], [null()]);
    // SAFETY: this is `fork` without its handlers, which take the allocator's locks. The child only
    // makes system calls, with lists that end in null.
    unsafe {
        let child =
            libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize);
        if child == 0 {
            libc::dup2(far.as_raw_fd(), 0);
            libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr());
            libc::_exit(127);
        }
    }
    Some(near.into())
}
