//! Hears the signals that Slurm sends to steps, for a job that runs in none.
//!
//! `scancel --signal` and `sbatch --signal` leave the batch script's own processes out. So a job on
//! the script's host alone keeps an idle step there, whose task prints the signals that it gets.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::system::{self, Signals};
use crate::tree::Inbox;
use crate::wire::{PASSED_SIGNALS, TERMINATING_SIGNALS};

/// A job that ends sooner takes no step, so a script may run very many.
const DELAY: Duration = Duration::from_secs(2);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// What a site's prolog prints has no such mark, and is skipped.
const MARK: &str = "weft-signal=";

/// The job runs on if the step cannot start, or ends.
#[derive(Default)]
pub(super) enum SignalStep {
    #[default]
    None,
    Planned(Box<Command>, Instant),
    Running(Child, Inbox),
}

impl SignalStep {
    pub fn plan(srun: Command) -> Self {
        Self::Planned(Box::new(srun), Instant::now() + DELAY)
    }

    pub fn deadline(&self) -> Option<Instant> {
        if let Self::Planned(_, time) = self { Some(*time) } else { None }
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let Self::Running(srun, _) = self else { return None };
        srun.stdout.as_ref().map(|output| PollFd::new(output, PollFlags::IN))
    }

    pub fn take_signals(&mut self) -> Vec<i32> {
        if let Self::Planned(srun, time) = self
            && *time <= Instant::now()
        {
            *self = start(srun).map_or(Self::None, |srun| Self::Running(srun, Inbox::default()));
        }
        let Self::Running(srun, inbox) = self else { return Vec::new() };
        // Until its end, reading stops with an error when the pipe is empty.
        srun.stdout.take_if(|output| output.read_to_end(inbox.unread()).is_ok());
        let lines = std::iter::from_fn(|| inbox.next_line());
        lines.filter_map(|line| line.split_once(MARK)?.1.parse().ok()).collect()
    }

    /// Lets the step complete. Slurm would record it as cancelled if the script ended first.
    pub fn finish(&mut self) {
        let Self::Running(mut srun, _) = std::mem::take(self) else { return };
        srun.stdin = None;
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while matches!(srun.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn start(srun: &mut Command) -> io::Result<Child> {
    system::detach_child(srun, true);
    let srun = srun.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    srun.stdout.iter().try_for_each(|output| rustix::io::ioctl_fionbio(output, true))?;
    Ok(srun)
}

/// The step's task, which runs until its input ends. Returns the exit status.
pub fn serve_signals() -> u8 {
    let _ = rustix::thread::set_name(c"weft-signals");
    print_signals().is_err().into()
}

fn print_signals() -> io::Result<()> {
    let mut signals = Signals::catch(&[&PASSED_SIGNALS[..], &TERMINATING_SIGNALS].concat())?;
    let input = io::stdin();
    rustix::io::ioctl_fionbio(&input, true)?;
    while rustix::io::read(&input, &mut [0]) == Err(Errno::AGAIN) {
        for signal in signals.take() {
            writeln!(io::stdout(), "{MARK}{signal}")?;
            // Slurm may have killed `srun`, and the input would then stay open.
            if TERMINATING_SIGNALS.contains(&signal) {
                return Ok(());
            }
        }
        system::wait(&mut [signals.interest(), PollFd::new(&input, PollFlags::IN)], None)?;
    }
    Ok(())
}
