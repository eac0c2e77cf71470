//! Making and freeing windows (MPI 5.0, section 12.2). All of it is collective.

use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::{Arc, Mutex};

use weft_transport::{Memory, Pointer, SharedMemory};

use super::Window;
use super::control::Control;
use super::hints::Hints;
use super::parts::{Flavor, Parts};
use super::state::State;
use super::survey::{PartInfo, Survey, allgather_on_host};
use crate::comm::Comm;
use crate::engine::{Context, HookId, Request, Status};
use crate::environment::asked_alignment;
use crate::info::{Attributes, Info, Name};
use crate::mutex::lock;
use crate::process::each_turn;
use crate::roster::Roster;
use crate::{Result, error};

impl Window {
    /// # Safety
    /// The memory stays valid for reads and writes until the window is freed.
    pub unsafe fn create(
        comm: &Comm,
        memory: Memory,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Create, memory, displacement_unit, info)
    }

    pub fn create_dynamic(comm: &Comm, info: &Info) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Dynamic, unplaced(0), 1, info)
    }

    pub fn allocate(
        comm: &Comm,
        size: usize,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Allocate, unplaced(size), displacement_unit, info)
    }

    pub fn allocate_shared(
        comm: &Comm,
        size: usize,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        Self::new(comm, Flavor::Shared, unplaced(size), displacement_unit, info)
    }

    fn new(
        comm: &Comm,
        flavor: Flavor,
        memory: Memory,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Arc<Self>> {
        comm.require_intra()?;
        if !memory.is_host() {
            weft_cuda::wait_for_program();
        }
        let (parent, comm) = (comm.team().context(), comm.dup(&Info::new())?);
        let (parts, first_used) = match find_parts(&comm, flavor, (memory, displacement_unit), info)
        {
            Ok((parts, first_used)) => (Arc::new(parts), first_used),
            // Others may have got their windows before they heard of a death.
            Err(error) if comm.team().health().is_broken() => {
                let hook = add_state(&comm, parent, Arc::new(Parts::vacant(comm.rank())));
                comm.process().hooks.make_dormant(hook);
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        Ok(Arc::new(Self {
            hook: add_state(&comm, parent, parts.clone()),
            comm,
            parts,
            first_used,
            is_freed: Mutex::new(false),
            has_device_memory: (!memory.is_host()).into(),
            mapped_flushes: 0.into(),
            attributes: Attributes::new(),
            name: Name::default(),
            hints: Mutex::new(Hints::new(info)),
        }))
    }

    /// Fails while an epoch is open, in which the window must not be freed.
    pub fn require_idle(&self) -> Result<()> {
        self.with_state(|state, _| state.require_no_epoch())
    }

    /// Returns once no process can reach this one's memory. Call it once, when the window is idle.
    pub fn free(&self) -> Result<()> {
        let flushed = self.finish(self.with_state(State::drain));
        let met = self.barrier();
        self.leave_unless(&met);
        self.process().progress.wait_until(|| self.close(&met));
        met.and(flushed)
    }

    /// The nonblocking form of [`Self::free`], which matches only itself.
    pub fn ifree(self: Arc<Self>) -> Request {
        let (mut drain, reservation) =
            (self.with_state(State::drain), self.comm.shared_team().reserve());
        let (process, context) = (self.comm.process().clone(), self.context());
        process.requests.spawn(context, async move {
            let flushed =
                each_turn(|| self.with_state(|state, engine| state.test(engine, &mut drain))).await;
            let met = reservation.exchange().barrier().await;
            self.leave_unless(&met);
            each_turn(|| self.close(&met)).await;
            met.and(flushed).map(|()| Status::EMPTY)
        })
    }

    /// Unless all ranks have `met` in the barrier, some may go on using the window. Its state then
    /// stays, to refuse them.
    fn leave_unless(&self, met: &Result<()>) {
        if met.is_err() {
            self.with_state(State::leave);
            self.process().hooks.make_dormant(self.hook);
        }
    }

    /// `None` while replies are still being sent, or a key is still out.
    fn close(&self, met: &Result<()>) -> Option<()> {
        if met.is_err() {
            return self.with_state(|state, _| state.has_left()).then_some(());
        }
        self.with_state(State::close).then(|| {
            *lock(&self.is_freed) = true;
            self.process().hooks.remove(self.hook);
        })
    }
}

/// Collective. Also returns the lowest rank whose part is not empty.
fn find_parts(
    comm: &Comm,
    flavor: Flavor,
    (memory, displacement_unit): (Memory, usize),
    info: &Info,
) -> Result<(Parts, Option<usize>)> {
    let process = comm.process();
    let is_noncontiguous =
        flavor != Flavor::Shared || info.parse("alloc_shared_noncontig") == Some(true);
    let own = PartInfo {
        rank: comm.rank() as u32,
        size: memory.len(),
        displacement_unit,
        alignment: asked_alignment(info),
        host: process.locality.host_id,
        is_noncontiguous: is_noncontiguous.into(),
    };
    let maps_host = matches!(flavor, Flavor::Allocate | Flavor::Shared);
    let survey = process.progress.block_on(Survey::take(comm, own, maps_host))?;
    let parts = match maps_host {
        true => map_host(comm, flavor, &survey)?,
        // SAFETY: `create` demands that of the memory, and a dynamic window's is empty.
        false => unsafe { Parts::private(flavor, survey.table(), comm.rank(), memory) },
    };
    Ok((parts, survey.summary.first_used()))
}

/// Starts to serve the other ranks. `parent` is the context from which `comm` was duplicated.
fn add_state(comm: &Comm, parent: Context, parts: Arc<Parts>) -> HookId {
    let (team, process) = (comm.team(), comm.process());
    // SAFETY: the process keeps a hook until `close` removes it, or its engine is gone.
    let mut state = unsafe { State::new(team.context(), team.local().clone(), comm.rank(), parts) };
    if process.settings().general.fault_tolerance {
        state.tolerate_failures(parent);
    }
    let hook = process.hooks.add(Box::new(state));
    process.hooks.with(hook, State::handle_failures);
    hook
}

/// A part that has a size, and no address yet.
fn unplaced(size: usize) -> Memory {
    Memory::host(ptr::null_mut(), size)
}

/// Puts the parts of this host's processes in one shared mapping, behind their control words.
fn map_host(comm: &Comm, flavor: Flavor, survey: &Survey) -> Result<Parts> {
    let (process, summary) = (comm.process(), &survey.summary);
    if flavor == Flavor::Shared && !summary.is_on_one_host() {
        return Err(error!(RmaShared, "comm has processes that cannot share memory with this one"));
    }
    // From here on a part goes by its index among those of this host.
    let infos: Vec<_> =
        survey.listed.iter().filter(|it| it.host == process.locality.host_id).collect();
    let own = infos.partition_point(|info| info.rank < comm.rank() as u32);
    // On pages of its own, a part lands in the memory nearest to the process that first uses it.
    let page = rustix::param::page_size();
    let are_separate = summary.are_noncontiguous();
    // A run of adjoining parts has the alignment that its first part with any bytes asks for.
    let run_len = if are_separate { 1 } else { infos.len() };
    let runs = (0..infos.len()).step_by(run_len).map(|first| first..first + run_len);
    let leader =
        |run: &Range<usize>| run.clone().find(|&it| infos[it].size > 0).unwrap_or(run.start);
    let mut starts = vec![0; infos.len()];
    let mut end = Parts::header_len(infos.len());
    for run in runs.clone() {
        end = end.checked_next_multiple_of(page).unwrap_or(usize::MAX);
        for index in run.clone() {
            starts[index] = end;
            end = end.saturating_add(infos[index].size);
        }
        end = end.saturating_add(infos[leader(&run)].alignment.saturating_sub(page));
    }

    let size = infos[own].size;
    let no_memory = |cause| {
        let cause = weft_limits::explain(&cause);
        error!(NoMem, "size is {size}, and the {end} bytes of this host cannot be mapped: {cause}")
    };
    let label = comm.team().context().0;
    let made = (own == 0).then(|| {
        let (mapping, descriptor) = SharedMemory::create(end).map_err(no_memory)?;
        for info in &infos[1..] {
            process.peers.pass_descriptor(
                comm.team().local().peer(info.rank as usize),
                label,
                descriptor.as_fd(),
            )?;
        }
        Ok((mapping, descriptor))
    });
    let exchange = comm.team().begin();
    let opened = match process.progress.block_on(exchange.agree(made.transpose()))? {
        Some(made) => Ok(made),
        None => (comm.team().take_descriptor(label))
            .and_then(|it| Ok((SharedMemory::open(it.as_fd()).map_err(no_memory)?, it))),
    };
    let is_tolerant = process.settings().general.fault_tolerance;
    let joined = opened.and_then(|(mapping, descriptor)| {
        Ok((mapping, Roster::join(descriptor, own, is_tolerant).map_err(no_memory)?))
    });
    let (mapping, roster) = process.progress.block_on(exchange.agree(joined))?;

    // Each process has the mapping at an address of its own, so only a run's leader knows how far
    // the run must move into the room that was left behind it.
    if summary.greatest_alignment > page {
        let shift = (mapping.address().addr() + starts[own]).wrapping_neg() % infos[own].alignment;
        let shifts = process.progress.block_on(allgather_on_host(comm, shift))?;
        for run in runs {
            let shift = shifts[leader(&run)];
            starts[run].iter_mut().for_each(|start| *start += shift);
        }
    }

    let mut parts = survey.table();
    for (index, info) in infos.iter().enumerate() {
        let part = parts.get_mut(info.rank as usize);
        // An empty part with no neighbours has no place, and programs test for that with null.
        if part.size > 0 || !are_separate {
            part.base = Pointer::host(mapping.address().wrapping_add(starts[index]));
        }
        part.control = mapping.address().cast::<Control>().wrapping_add(index);
    }
    // SAFETY: `end`, the length of the mapping, has room for every part and its control words.
    Ok(unsafe { Parts::shared(flavor, parts, (mapping, roster), infos.len()) })
}
