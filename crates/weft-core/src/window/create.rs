//! Making and freeing windows (MPI 5.0, section 12.2). All of it is collective.

use std::os::fd::AsFd;
use std::ptr;
use std::sync::{Arc, Mutex};

use weft_transport::SharedMemory;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::client::{Client, Job};
use super::control::Control;
use super::epoch::Epochs;
use super::hints::Hints;
use super::memory::{Backing, Flavor, Memory, Part};
use super::server::Server;
use super::synchronize::Tickets;
use super::{Origin, Window};
use crate::comm::Comm;
use crate::environment::asked_alignment;
use crate::info::{Attributes, Info, Name};
use crate::mutex::lock;
use crate::process::{Request, Status, each_turn};
use crate::{Result, error};

/// What each process tells the others.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    size: usize,
    displacement_unit: usize,
    alignment: usize,
    host: u64,
    /// Not 0 if its part need not follow the one before without a gap.
    may_stand_apart: u64,
}

impl Window {
    /// # Safety
    /// The memory stays valid until the window is freed.
    pub unsafe fn create(
        comm: &Comm,
        base: *mut u8,
        size: usize,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Create, base, size, displacement_unit, info)
    }

    pub fn create_dynamic(comm: &Comm, info: &Info) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Dynamic, ptr::null_mut(), 0, 1, info)
    }

    pub fn allocate(
        comm: &Comm,
        size: usize,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Allocate, ptr::null_mut(), size, displacement_unit, info)
    }

    pub fn allocate_shared(
        comm: &Comm,
        size: usize,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Shared, ptr::null_mut(), size, displacement_unit, info)
    }

    fn new(
        comm: &Comm,
        flavor: Flavor,
        base: *mut u8,
        size: usize,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        comm.require_intra()?;
        let comm = comm.dup(&Info::new())?;
        let process = comm.process();
        let may_stand_apart =
            flavor != Flavor::Shared || info.parse("alloc_shared_noncontig") == Some(true);
        let offer = Offer {
            size,
            displacement_unit,
            alignment: asked_alignment(info),
            host: process.host_id(),
            may_stand_apart: may_stand_apart.into(),
        };
        let offers = process.block_on(comm.team().begin().allgather_value(offer))?;
        let unmapped = |&Offer { size, displacement_unit, .. }| Part {
            size,
            displacement_unit,
            base: ptr::null_mut(),
            control: ptr::null(),
        };
        let mut parts: Vec<_> = offers.iter().map(unmapped).collect();
        let backing = if matches!(flavor, Flavor::Allocate | Flavor::Shared) {
            Backing::Shared { _mapping: map_host(&comm, flavor, &offers, &mut parts)? }
        } else {
            let control = Arc::<Control>::default();
            (parts[comm.rank()].base, parts[comm.rank()].control) = (base, Arc::as_ptr(&control));
            Backing::Private { _control: control }
        };

        let memory =
            Arc::new(Memory { flavor, parts, attached: Mutex::default(), _backing: backing });
        let origin = Origin { epochs: Epochs::default(), client: Client::new(comm.shared_team()) };
        Ok(Arc::new(Self {
            server: process.add_agent(Box::new(Server::new(comm.shared_team(), memory.clone()))),
            comm,
            memory,
            origin: Mutex::new(origin),
            is_all_locked: false.into(),
            quick_flushes: 0.into(),
            attributes: Attributes::new(),
            name: Name::default(),
            hints: Mutex::new(Hints::new(info)),
        }))
    }

    /// Fails while an epoch is open, in which the window must not be freed.
    pub fn require_idle(&self) -> Result<()> {
        let epochs = &lock(&self.origin).epochs;
        epochs.require_no_access().and(epochs.require_no_exposure())
    }

    /// Returns once no process can reach this one's memory. Call it once, when the window is idle.
    pub fn free(&self) -> Result<()> {
        let flushed = self.finish(self.flush_every_target());
        lock(&self.origin).client.close();
        self.barrier()?;
        self.process().wait_until(|| self.close_server());
        flushed
    }

    /// The nonblocking form of [`Self::free`], which matches only itself.
    pub fn ifree(self: Arc<Self>) -> Request {
        let (tickets, reservation) = (self.flush_every_target(), self.comm.shared_team().reserve());
        let (process, context) = (self.comm.process().clone(), self.context());
        process.spawn_woken(context, async move {
            let mut flushed = Ok(Status::EMPTY);
            for ticket in tickets {
                let outcome = each_turn(|| lock(&self.origin).client.outcome(ticket, None)).await;
                flushed = outcome.and(flushed);
            }
            lock(&self.origin).client.close();
            reservation.exchange().barrier().await?;
            each_turn(|| self.close_server()).await;
            flushed
        })
    }

    fn flush_every_target(&self) -> Tickets {
        let mut origin = lock(&self.origin);
        let busy = origin.client.busy().to_vec();
        busy.into_iter().map(|rank| self.submit(&mut origin, rank, Job::Flush)).collect()
    }

    /// `None` while replies are still leaving.
    fn close_server(&self) -> Option<()> {
        let process = self.process();
        process
            .with_agent(self.server, Server::close)
            .then(|| _ = process.remove_agent(self.server))
    }
}

/// Puts the parts of this host's processes in one shared mapping, behind their control words.
fn map_host(
    comm: &Comm,
    flavor: Flavor,
    offers: &[Offer],
    parts: &mut [Part],
) -> Result<SharedMemory> {
    let process = comm.process();
    let ranks: Vec<_> =
        (0..offers.len()).filter(|&rank| offers[rank].host == process.host_id()).collect();
    if flavor == Flavor::Shared && ranks.len() < offers.len() {
        return Err(error!(RmaShared, "comm has processes that cannot share memory with this one"));
    }
    // On pages of its own, a part lands in the memory nearest to the process that first uses it.
    let page = rustix::param::page_size();
    let are_apart = offers.iter().all(|offer| offer.may_stand_apart != 0);
    // A run of adjoining parts has the alignment that its first part with any bytes asks for.
    let runs: Vec<_> = ranks.chunks(if are_apart { 1 } else { ranks.len() }).collect();
    let leader =
        |run: &[usize]| *run.iter().find(|&&rank| offers[rank].size > 0).unwrap_or(&run[0]);
    let mut starts = vec![0; offers.len()];
    let mut end = ranks.len() * size_of::<Control>();
    for run in &runs {
        end = end.checked_next_multiple_of(page).unwrap_or(usize::MAX);
        for &rank in *run {
            starts[rank] = end;
            end = end.saturating_add(offers[rank].size);
        }
        end = end.saturating_add(offers[leader(run)].alignment.saturating_sub(page));
    }

    let size = offers[comm.rank()].size;
    let no_memory = |cause| {
        let cause = weft_limits::explain(&cause);
        error!(NoMem, "size is {size}, and the {end} bytes of this host cannot be mapped: {cause}")
    };
    let label = comm.team().context().0;
    let made = (comm.rank() == ranks[0]).then(|| {
        let (mapping, descriptor) = SharedMemory::create(end).map_err(no_memory)?;
        for &rank in &ranks[1..] {
            process.pass_descriptor(comm.team().local().peer(rank), label, descriptor.as_fd())?;
        }
        Ok(mapping)
    });
    let exchange = comm.team().begin();
    let opened = match process.block_on(exchange.agree(made.transpose()))? {
        Some(mapping) => Ok(mapping),
        None => SharedMemory::open(process.take_descriptor(label).as_fd()).map_err(no_memory),
    };
    let mapping = process.block_on(exchange.agree(opened))?;

    // Each process has the mapping at an address of its own, so only a run's leader knows how far
    // the run must move into the room that was left behind it.
    if offers.iter().any(|offer| offer.alignment > page) {
        let own = mapping.address().addr() + starts[comm.rank()];
        let shift = own.wrapping_neg() % offers[comm.rank()].alignment;
        let shifts = process.block_on(exchange.allgather_value(shift))?;
        for run in &runs {
            run.iter().for_each(|&rank| starts[rank] += shifts[leader(run)]);
        }
    }

    for (index, &rank) in ranks.iter().enumerate() {
        // An empty part with no neighbours has no place, and programs test for that with null.
        if parts[rank].size > 0 || !are_apart {
            parts[rank].base = mapping.address().wrapping_add(starts[rank]);
        }
        parts[rank].control = mapping.address().cast::<Control>().wrapping_add(index);
    }
    Ok(mapping)
}
