//! Starts and joins the monitors, which watch a job that another launcher has started.
//!
//! Rank 0 starts the first monitor, and announces it in the fence that publishes the contacts. On
//! each other host, the rank that is first to bind the monitor's socket starts one. No rank waits for
//! a monitor to come up, and a job runs on without one, unless it has fault tolerance. See docs/internals/monitors.md.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use weft_pmi::watch::{Announcement, Kill, MONITOR_FLAG, Path, RankSet, Report, Tolerance, Watch};
use weft_pmi::{Client, Layout, PmiError};
use weft_settings::Settings;
use weft_settings::tcp::Tcp;
use weft_transport::Placement;
use weft_transport::net::Ticket;

use crate::process::launcher::print;
use crate::process::observer::Observer;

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
    let started = try_start_first(client, place, settings, shell);
    match &started {
        Err(error) if settings.general.fault_tolerance => return Err(no_tolerance(error)),
        Err(error) if settings.launch.report => {
            print("note", &format!("there will be no report: {}", weft_limits::explain(error)))
        }
        _ => {}
    }
    let (announcement, watch) = started.ok().unzip();
    client.announce(announcement.as_ref()).map(|()| watch)
}

fn no_tolerance(error: &io::Error) -> PmiError {
    let why = weft_limits::explain(error);
    PmiError::Refused(format!("fault tolerance needs a monitor on each host: {why}"))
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
    let (mut ticket, mut port) = (Ticket::new()?, None);
    if !place.is_on_one_host {
        port = Some(listen(&mut ticket, place, &settings.tcp)?);
    }
    let announcement = Announcement {
        ticket: ticket.encode(),
        size: place.job_size,
        title: title(client),
        wants_report: settings.launch.report,
        finds_deadlocks: settings.launch.deadlock_check,
        is_checked: settings.launch.check,
        tolerance: (settings.general.fault_tolerance).then_some(Tolerance {
            job: place.name.job,
            host_timeout: settings.launch.host_timeout,
        }),
    };
    let (listener, socket) = bind(&address(&ticket)?)?;
    start(listener, port, true, shell)?;
    let watch = Watch::with_monitor(socket, 0, &announcement);
    Ok((announcement, watch))
}

fn listen(ticket: &mut Ticket, place: &Placement, tcp: &Tcp) -> io::Result<OwnedFd> {
    // A rank takes up to two, and must not find one missing.
    if tcp.tcp_ports.is_some_and(|ports| ports.range().len() as u32 <= 2 * place.local_ranks) {
        return Err(io::Error::other("WEFT_TCP_PORTS has no port to spare for the monitor"));
    }
    ticket.listen(tcp).map(OwnedFd::from)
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

/// For the other ranks, after that fence. They take over rank 0's choice of fault tolerance.
pub fn join(
    client: &mut Client,
    place: &Placement,
    settings: &mut Settings,
    shell: &mut Shell,
) -> Result<Option<Watch>, PmiError> {
    let announcement = client.announcement();
    settings.general.fault_tolerance =
        announcement.as_ref().is_some_and(|it| it.tolerance.is_some());
    let Some(announcement) = announcement else { return Ok(None) };
    match try_join(&announcement, place, &settings.tcp, shell) {
        Ok(socket) => Ok(Some(Watch::with_monitor(socket, client.rank(), &announcement))),
        Err(error) if settings.general.fault_tolerance => Err(no_tolerance(&error)),
        Err(_) => Ok(None),
    }
}

fn try_join(
    job: &Announcement,
    place: &Placement,
    tcp: &Tcp,
    shell: &mut Shell,
) -> io::Result<OwnedFd> {
    let address = address(&Ticket::decode(&job.ticket).ok_or(io::ErrorKind::InvalidData)?)?;
    let (listener, socket) = match bind(&address) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => return connect(&address),
        bound => bound?,
    };
    let mut port = None;
    // Any monitor may have to take the place of the first.
    if job.tolerance.is_some() {
        let mut ticket = Ticket::new()?;
        port = Some(listen(&mut ticket, place, tcp)?);
        Report::Ticket(ticket.encode()).send(&socket);
    }
    start(listener, port, false, shell).map(|()| socket)
}

fn address(ticket: &Ticket) -> io::Result<SocketAddrUnix> {
    let name = format!("weft-monitor-{:016x}", ticket.id());
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

fn socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?)
}

/// The listener for this host's monitor, and a connection to it.
fn bind(address: &SocketAddrUnix) -> io::Result<(OwnedFd, OwnedFd)> {
    let listener = socket()?;
    rustix::net::bind(&listener, address)?;
    rustix::net::listen(&listener, i32::MAX)?;
    // Before the monitor starts, since it exits when it has no rank.
    Ok((listener, connect(address)?))
}

/// A monitor has a `port` if others may connect to it. Only such a one, or the first, prints.
fn start(
    listener: OwnedFd,
    port: Option<OwnedFd>,
    is_first: bool,
    shell: &mut Shell,
) -> io::Result<()> {
    let program = weft_settings::tree::program()
        .ok_or_else(|| io::Error::other("cannot find the weft program; set WEFT_HOME"))?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT]).arg(program).args([MONITOR_FLAG, env!("CARGO_PKG_VERSION")]);
    command.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|it| ("LD_LIBRARY_PATH", it)));
    command.stderr(if is_first || port.is_some() { Stdio::inherit() } else { Stdio::null() });
    command.args(is_first.then_some("first")).stdout(port.map_or_else(Stdio::null, Stdio::from));
    shell.0 = Some(command.stdin(listener).spawn()?);
    Ok(())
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

/// What has the monitors kill all `size` ranks of the job.
pub fn killer(observer: Arc<Observer>, size: u32) -> impl Fn() + Send + Sync {
    let victims = RankSet::of_job(observer.me.job, size);
    let report = Report::Kill(Kill { victims, code: 1, message: String::new() });
    move || observer.watch.iter().for_each(|watch| watch.deliver(&report))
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
