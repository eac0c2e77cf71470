//! The CPUs that a thread may run on.

use std::ffi::c_ulong;
use std::io;

/// The most that Linux can be built for. The kernel refuses to fill a mask that has fewer bits than
/// it has possible CPUs, and `cpu_set_t` has only 1,024.
const MAX_CPUS: usize = 8192;
const WORD_BITS: usize = c_ulong::BITS as usize;

pub struct Affinity([c_ulong; MAX_CPUS / WORD_BITS]);

impl Affinity {
    /// The kernel narrows it to the CPUs of the cgroup.
    pub const ANY: Self = Self([c_ulong::MAX; MAX_CPUS / WORD_BITS]);

    pub fn of(cpus: &[usize]) -> Self {
        let mut words = [0; MAX_CPUS / WORD_BITS];
        for &cpu in cpus.iter().filter(|&&cpu| cpu < MAX_CPUS) {
            words[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
        }
        Self(words)
    }

    /// That of the calling thread.
    pub fn current() -> io::Result<Self> {
        let mut mask = Self::of(&[]);
        // SAFETY: the mask has the size that is given with it.
        let status =
            unsafe { libc::sched_getaffinity(0, size_of::<Self>(), mask.0.as_mut_ptr().cast()) };
        if status == 0 { Ok(mask) } else { Err(io::Error::last_os_error()) }
    }

    /// Binds the calling thread. Safe between fork and exec.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: the mask has the size that is given with it.
        let status =
            unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn cpus(&self) -> Vec<usize> {
        (0..MAX_CPUS).filter(|cpu| self.0[cpu / WORD_BITS] >> (cpu % WORD_BITS) & 1 == 1).collect()
    }
}

#[test]
fn a_mask_holds_cpus_past_1024() {
    let cpus = [0, 63, 64, 1023, 1024, 8191];
    assert_eq!(Affinity::of(&cpus).cpus(), cpus);
}
