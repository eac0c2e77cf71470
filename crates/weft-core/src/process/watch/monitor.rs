//! Starts and joins the monitors, which watch a job that another launcher has started.
//!
//! Rank 0 starts the first monitor, and announces it in the fence that publishes the contacts. On
//! each other host, the rank that is first to bind the monitor's socket starts one. No rank waits for
//! a monitor to come up, and a job runs on without one. See docs/internals/monitors.md.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use weft_pmi::watch::{Announcement, MONITOR_FLAG, Path, Watch};
use weft_pmi::{Client, Layout, PmiError};
use weft_settings::Settings;
use weft_transport::Placement;
use weft_transport::net::Ticket;

use crate::process::launcher::print;

/// The monitor is no child of the rank, whose own `wait` must not meet it. It ignores the signals
/// that are meant for ranks, and exits when its ranks have.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM USR1 USR2 ALRM XCPU; exec 3<&0
"$0" "$@" <&3 3<&- &"#;

/// The longest that a rank waits for room in the monitor's socket.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The shell that starts a monitor, if this rank has run one. To drop it is to wait for its exit, so
/// it runs beside the rest of `MPI_Init`.
#[derive(Default)]
pub struct Shell(Option<Child>);

impl Drop for Shell {
    fn drop(&mut self) {
        // This fails if the program reaps its children by itself.
        let _ = self.0.as_mut().map(Child::wait);
    }
}

/// For rank 0, before the first fence.
pub fn start_first(
    client: &mut Client,
    place: &Placement,
    settings: &Settings,
    shell: &mut Shell,
) -> Result<Option<Watch>, PmiError> {
    let started = try_start_first(client, place, settings, shell).inspect_err(|error| {
        if settings.launch.report {
            print("note", &format!("there will be no report: {}", weft_limits::explain(error)));
        }
    });
    let (announcement, watch) = started.ok().unzip();
    client.announce(announcement.as_ref()).map(|()| watch)
}

fn try_start_first(
    client: &Client,
    place: &Placement,
    settings: &Settings,
    shell: &mut Shell,
) -> io::Result<(Announcement, Watch)> {
    if !settings.launch.monitor {
        return Err(io::Error::other("WEFT_MONITOR is off"));
    }
    let (mut ticket, mut port) = (Ticket::new()?, Stdio::null());
    if !place.is_on_one_host {
        // A rank takes up to two, and must not find one missing.
        if settings
            .tcp
            .tcp_ports
            .is_some_and(|ports| ports.range().len() as u32 <= 2 * place.local_ranks)
        {
            return Err(io::Error::other("WEFT_TCP_PORTS has no port to spare for the monitor"));
        }
        port = OwnedFd::from(ticket.listen(&settings.tcp)?).into();
    }
    let announcement = Announcement {
        ticket: ticket.encode(),
        size: place.job_size,
        title: title(client),
        wants_report: settings.launch.report,
        finds_deadlocks: settings.launch.deadlock_check,
        is_checked: settings.launch.check,
    };
    let socket = start(&address(&ticket)?, Some(port), shell)?;
    let watch = Watch::with_monitor(socket, 0, &announcement);
    Ok((announcement, watch))
}

fn title(client: &Client) -> String {
    const MAX_CHARS: usize = 200;
    let program = std::env::args_os().next().unwrap_or_default();
    let job = match ["SLURM_JOB_ID", "SLURM_STEP_ID"].map(std::env::var) {
        [Ok(job), Ok(step)] => format!("step {job}.{step}"),
        _ => format!("job {}", client.job_name()),
    };
    format!("{job}: {}", program.display()).chars().take(MAX_CHARS).collect()
}

/// For the other ranks, after that fence.
pub fn join(client: &mut Client, shell: &mut Shell) -> Option<Watch> {
    let announcement = client.announcement()?;
    let address = address(&Ticket::decode(&announcement.ticket)?).ok()?;
    let socket = match start(&address, None, shell) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => connect(&address),
        started => started,
    };
    Some(Watch::with_monitor(socket.ok()?, client.rank(), &announcement))
}

fn address(ticket: &Ticket) -> io::Result<SocketAddrUnix> {
    let name = format!("weft-monitor-{:016x}", ticket.id());
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

fn socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?)
}

/// Starts this host's monitor, and connects to it. The job's first has a `port`.
fn start(address: &SocketAddrUnix, port: Option<Stdio>, shell: &mut Shell) -> io::Result<OwnedFd> {
    let program = weft_settings::tree::program()
        .ok_or_else(|| io::Error::other("cannot find the weft program; set WEFT_HOME"))?;
    let listener = socket()?;
    rustix::net::bind(&listener, address)?;
    rustix::net::listen(&listener, i32::MAX)?;
    // Before it starts, since it exits when it has no rank.
    let socket = connect(address)?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT]).arg(program).args([MONITOR_FLAG, env!("CARGO_PKG_VERSION")]);
    command.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|it| ("LD_LIBRARY_PATH", it)));
    match port {
        Some(port) => command.arg("first").stdout(port),
        None => command.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    shell.0 = Some(command.stdin(listener).spawn()?);
    Ok(socket)
}

fn connect(address: &SocketAddrUnix) -> io::Result<OwnedFd> {
    let socket = socket()?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(TIMEOUT))?;
    // The rank that has bound the name may not listen yet.
    let mut pauses = (0..10).map(|power| Duration::from_micros(500 << power));
    while let Err(errno) = rustix::net::connect(&socket, address) {
        let pause = pauses.next().filter(|_| matches!(errno, Errno::CONNREFUSED | Errno::INTR));
        std::thread::sleep(pause.ok_or(errno)?);
    }
    // The name has no permissions, and the monitor is about to be told the secret.
    if sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(socket)
}

/// Each host's first rank stands for its others, so that the paths are few.
pub fn report_paths(watch: &Watch, client: &Client, paths: &[weft_transport::Path]) {
    if !(watch.is_with_monitor && watch.wants_profile) {
        return;
    }
    let first = |layout: &Layout, rank| layout.rank_on(layout.host_of(rank), 0);
    let to_host = |path: &weft_transport::Path| Path {
        peer: client.layout().map_or(path.peer.0, |layout| first(layout, path.peer.0)),
        transport: path.transport.to_owned(),
        detail: path.detail.clone(),
    };
    let within_job = paths.iter().filter(|path| path.peer.0 < client.size());
    watch.report_paths(&Vec::from_iter(BTreeSet::from_iter(within_job.map(to_host))));
}
