//! The start and the end of a process (MPI 5.0, section 11.2).

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use weft_pmi::watch::Stage;
use weft_pmi::{Client, Layout};
use weft_settings::Settings;
use weft_transport::{Fabric, Peer, Placement, ProcessName, fingerprint, random};

use super::Process;
use super::attached::AttachedBuffers;
use super::deaths::Deaths;
use super::hooks::Hooks;
use super::launcher::{Launcher, print};
use super::locality::{HostMap, Locality};
use super::lookups::Lookups;
use super::messages::Messages;
use super::observer::Observer;
use super::peers::{Peers, failure};
use super::progress::Progress;
use super::requests::Requests;
use super::service::Service;
use super::shared::Shared;
use super::wakeup::Wakeup;
use super::watch::crash::{self, CrashHandler};
use super::watch::monitor;
use crate::Result;
use crate::engine::{CreditLimits, Engine};
use crate::mutex::lock;

fn placement(client: Option<&Client>) -> Placement {
    let Some(client) = client else {
        let name = ProcessName { job: random(), rank: 0 };
        return Placement {
            name,
            job_size: 1,
            local_rank: 0,
            local_ranks: 1,
            is_on_one_host: true,
            is_oversubscribed: false,
        };
    };
    let (rank, job_size) = (client.rank(), client.size());
    let local_ranks = client.local_ranks().unwrap_or(job_size);
    Placement {
        name: ProcessName { job: fingerprint(&[client.job_name().as_bytes()]), rank: rank.into() },
        job_size,
        local_rank: client.layout().map_or(rank, |layout| layout.locate(rank).1),
        local_ranks,
        is_on_one_host: job_size == 1 || client.local_ranks() == Some(job_size),
        is_oversubscribed: local_ranks as usize > online_cores(),
    }
}

/// The first ranks of the hosts form a ring, so a host sends one heartbeat however many ranks it
/// has. The launcher notices a rank that dies while others of its host live. Where the hosts are not
/// known, each rank counts as one.
fn heartbeat_peer(layout: Option<&Layout>, Peer(me): Peer, job_size: u32) -> Option<Peer> {
    let Some(layout) = layout else { return Some(Peer((me + 1) % job_size)) };
    let (host, local) = layout.locate(me);
    let next = (host + 1) % layout.hosts();
    (local == 0 && next != host).then(|| Peer(layout.rank_on(next, 0)))
}

/// In such a job the monitors hold the fences.
fn deaths_under_monitors(shared: &Shared) -> Option<&Deaths> {
    let is_with_monitor = shared.observer.watch.as_ref().is_some_and(|it| it.is_with_monitor);
    shared.deaths.as_ref().filter(|_| is_with_monitor)
}

/// Not those that this rank may use, since it may be bound to one.
fn online_cores() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(usize::MAX)
}

/// It comes after the transports have loaded their libraries: see [`weft_cuda::may_be_loaded`].
fn configure_gpus(settings: &Settings, launcher: &Arc<Launcher>, counts: bool) {
    let launcher = Arc::downgrade(launcher);
    weft_cuda::configure(weft_cuda::Options {
        is_enabled: settings.gpu.gpu,
        allows_ipc: settings.gpu.gpu_ipc,
        allows_kernels: settings.gpu.gpu_kernels,
        follows_default_stream: settings.gpu.gpu_default_stream,
        counts,
        abort: Box::new(move |message| {
            if let Some(launcher) = launcher.upgrade() {
                launcher.abort(1, message)
            }
        }),
    });
}

impl Process {
    /// Joins the job that the launcher started, or with no launcher makes a job of one.
    pub fn start(mut settings: Settings) -> Result<Arc<Process>> {
        let began = Instant::now();
        weft_limits::raise_open_files(weft_limits::FD_SETSIZE);
        let mut client = Client::from_env().map_err(failure)?;
        let place = placement(client.as_ref());
        let (me, size) = (Peer(place.name.rank as u32), place.job_size as usize);
        let has_foreign_launcher = client.as_ref().is_some_and(Client::is_foreign);
        // The launcher's word holds, since all ranks must agree with it.
        if let Some(client) = client.as_ref().filter(|_| !has_foreign_launcher) {
            settings.general.fault_tolerance = client.is_fault_tolerant();
        }
        let pretend_hosts = settings.general.pretend_hosts;
        let is_spread = !place.is_on_one_host || pretend_hosts > 1;
        let mut shell = monitor::Shell::default();
        let mut watch = match &mut client {
            Some(client) if has_foreign_launcher && me == Peer(0) => {
                monitor::start_first(client, &place, &settings, &mut shell).map_err(failure)?
            }
            client => client.as_mut().and_then(Client::open_watch),
        };
        let launcher = Arc::new(Launcher::new(client, settings.general.aggregate_warnings));
        // Weft's own launcher prints these itself, and passes none on.
        settings.notes.iter().filter(|_| place.name.rank == 0).for_each(|note| print("note", note));
        if settings.general.single_copy && (place.local_ranks > 1 || watch.is_some()) {
            launcher.admit_other_ranks();
        }
        let cannot =
            |what, error| failure(format!("cannot {what}: {}", weft_limits::explain(&error)));
        let cannot_sleep = |error| cannot("open the descriptors that threads sleep on", error);
        let service_wakeup = Arc::new(Wakeup::new().map_err(cannot_sleep)?);
        let lookups = Arc::new(Lookups::new(launcher.clone(), service_wakeup.clone()));
        let directory = {
            let lookups = lookups.clone();
            Box::new(move |peer| lookups.request(peer))
        };
        let fabric = match Fabric::open(&place, &settings, directory) {
            // The other ranks wait for this one, and most will have the same fault. The launcher
            // shows only the first.
            Err(fault) if size > 1 => launcher.abort(1, &fault.to_string()),
            opened => opened.map_err(failure)?,
        };
        lookups.publish(&fabric.own_contact()).map_err(failure)?;
        if let Some(mut client) =
            launcher.client().filter(|_| has_foreign_launcher && me != Peer(0))
        {
            watch =
                monitor::join(&mut client, &place, &mut settings, &mut shell).map_err(failure)?;
        }
        let is_fault_tolerant = settings.general.fault_tolerance && launcher.client().is_some();
        if is_fault_tolerant && watch.is_none() {
            launcher.abort(1, "cannot open the socket on which the launcher tells of deaths");
        }
        let has_heartbeats = !place.is_on_one_host && has_foreign_launcher && !is_fault_tolerant;
        if is_fault_tolerant {
            crash::keep_socket_from_children();
        }
        let observer = Arc::new(Observer::new(place.name, watch, began));
        let layout = launcher.client().and_then(|client| client.layout().cloned());
        let host_map = (layout.as_ref().filter(|_| is_spread))
            .map(|layout| Arc::new(HostMap::new(layout.mapping().clone(), pretend_hosts)));
        // Containers may show ranks different counts, so the first rank's holds for all. Ranks
        // that have died before the fence have published none.
        let first_contact = || {
            let mut contacts = (0..place.job_size).map(|rank| lookups.fetch(Peer(rank)));
            let first = contacts.find(|contact| contact.is_ok() || !is_fault_tolerant);
            first.expect("this rank has published its own").map_err(failure)
        };
        let is_oversubscribed =
            !is_spread && size > 2 && weft_transport::is_oversubscribed(&first_contact()?);

        let host_id = fabric.host_id();
        let limit = settings.general.unexpected_limit.0;
        let engine = Engine::new(fabric, me, CreditLimits::of_job(limit, size));
        let shared = Shared::new(
            engine,
            launcher.clone(),
            observer.clone(),
            lookups,
            service_wakeup,
            is_fault_tolerant,
        );
        let shared = Arc::new(shared.map_err(cannot_sleep)?);
        if has_heartbeats {
            shared.with(|locked| {
                locked.heartbeat_peer = heartbeat_peer(layout.as_deref(), me, place.job_size);
                locked.send_heartbeat();
            });
        }
        let service = Service::start(shared.clone(), place.is_oversubscribed)
            .map_err(|error| cannot("start the service thread", error))?;
        if let Some(deaths) = deaths_under_monitors(&shared) {
            deaths.reach(Stage::Watched);
            launcher.detach(monitor::killer(observer.clone(), place.job_size)).map_err(failure)?;
            deaths.reach(Stage::Detached);
        }
        configure_gpus(&settings, &launcher, observer.times_calls());
        observer.record("MPI_Init", began);
        let progress = Progress { shared: shared.clone() };
        let requests = Requests { progress: progress.clone() };
        let messages = Messages { requests: requests.clone() };
        Ok(Arc::new(Process {
            _crash_handler: CrashHandler::install(observer.watch.as_ref(), place.job_size),
            buffers: AttachedBuffers::new(messages.clone()),
            peers: Peers { progress: progress.clone() },
            hooks: Hooks { shared },
            progress,
            requests,
            messages,
            locality: Locality { host_id, is_on_one_host: !is_spread, is_oversubscribed, host_map },
            launcher,
            observer,
            service: Mutex::new(Some(service)),
            settings,
            name: place.name,
            size,
            has_heartbeats,
            contexts_made: AtomicU64::new(0),
        }))
    }

    /// Delivers what is still on its way, waits for the other ranks, and closes everything.
    pub fn finalize(&self) -> Result<()> {
        let began = Instant::now();
        self.buffers.detach_all();
        // The wait may end with no message, when another job has ended.
        let external = self.observer.external_wait();
        self.progress.wait_for(|engine| engine.end_recovery(self.size).then_some(()));
        drop(external);
        if self.has_heartbeats {
            // They go on while any rank may still wait for a dead host, and must have ended before
            // any closes. No look-up can run during a fence.
            self.progress.wait_for(|engine| (!engine.has_backlog()).then_some(()));
            self.progress.shared.has_entered_fence.store(true, Relaxed);
            self.launcher.client().map_or(Ok(()), |mut client| client.fence()).map_err(failure)?;
            self.progress.shared.with(|locked| locked.heartbeat_peer = None);
        }
        self.progress.wait_for(|engine| {
            if engine.has_backlog() {
                return None;
            }
            engine.transport().begin_drain();
            engine.transport().is_drained().then_some(())
        });
        let paths = self.progress.with_engine(|engine| engine.transport().paths());
        if let Some((watch, client)) = self.observer.watch.as_ref().zip(self.launcher.client()) {
            monitor::report_paths(watch, &client, &paths);
        }
        // Slower ranks may still need acknowledgements, or the data of a send that was freed.
        self.progress.shared.begin_finalize();
        if let Some(deaths) = deaths_under_monitors(&self.progress.shared) {
            deaths.reach(Stage::Finalized);
        }
        let finalized = self.launcher.finalize(paths.into_iter());
        drop(lock(&self.service).take());
        self.progress.shared.lookups.close();
        self.observer.record("MPI_Finalize", began);
        let sent = self.progress.with_engine(|engine| engine.bytes_sent().collect());
        self.observer.finish(sent, self.size);
        self.progress.shared.with(|locked| locked.close());
        weft_cuda::release();
        finalized.map_err(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_sends_and_gets_one_heartbeat_however_its_ranks_are_numbered() {
        let ring = |hosts: [u32; 7]| {
            let layout = Layout::from_hosts(hosts);
            let from = |rank| Some((rank, heartbeat_peer(layout.as_ref(), Peer(rank), 7)?.0));
            Vec::from_iter((0..7).filter_map(from))
        };
        assert_eq!(ring([0, 1, 2, 0, 1, 2, 0]), [(0, 1), (1, 2), (2, 0)]);
        assert_eq!(ring([0, 0, 0, 1, 1, 1, 2]), [(0, 3), (3, 6), (6, 0)]);
    }
}
