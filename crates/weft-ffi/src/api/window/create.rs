//! Making and freeing windows (MPI 5.0, section 12.2).

use weft_check::window::{Step, synchronize};
use weft_core::datatype::Memory;
use weft_core::window;

use super::handle::{Window, cache};
use crate::prelude::*;

fn unit(disp_unit: Displacement) -> Result<usize> {
    match disp_unit.non_negative(ErrorClass::Disp)? {
        0 => Err(disp_unit.invalid(ErrorClass::Disp, "which is not positive")),
        unit => Ok(unit),
    }
}

pub fn MPI_Win_create(
    base: Pointer,
    size: Aint,
    disp_unit: Displacement,
    info: Option<Ref<Info>>,
    comm: Ref<Comm>,
    win: Out<Window>,
    abi: Abi,
) -> Result<()> {
    // With a null base, programs give the whole address space and use addresses as displacements.
    let (base, size) = (base.address().cast::<u8>(), size.non_negative(ErrorClass::Size)?);
    weft_valgrind::will_be_written(base, size);
    let memory = Memory::classify(base, size);
    // SAFETY: MPI requires the memory to stay valid until the window is freed.
    let core = unsafe { window::Window::create(&comm, memory, unit(disp_unit)?, &hints(info)) }?;
    win.set(Window::new(core, abi))
}

pub fn MPI_Win_allocate(
    size: Aint,
    disp_unit: Displacement,
    info: Option<Ref<Info>>,
    comm: Ref<Comm>,
    baseptr: OutPointer,
    win: Out<Window>,
    abi: Abi,
) -> Result<()> {
    let size = size.non_negative(ErrorClass::Size)?;
    baseptr.non_null()?;
    let core = window::Window::allocate(&comm, size, unit(disp_unit)?, &hints(info))?;
    baseptr.set(core.local().base)?;
    win.set(Window::new(core, abi))
}

pub fn MPI_Win_allocate_shared(
    size: Aint,
    disp_unit: Displacement,
    info: Option<Ref<Info>>,
    comm: Ref<Comm>,
    baseptr: OutPointer,
    win: Out<Window>,
    abi: Abi,
) -> Result<()> {
    let size = size.non_negative(ErrorClass::Size)?;
    baseptr.non_null()?;
    let core = window::Window::allocate_shared(&comm, size, unit(disp_unit)?, &hints(info))?;
    baseptr.set(core.local().base)?;
    win.set(Window::new(core, abi))
}

pub fn MPI_Win_shared_query(
    win: Ref<Window>,
    rank: Int,
    size: Out<Aint>,
    disp_unit: Out<Displacement>,
    baseptr: OutPointer,
) -> Result<()> {
    let segment = win.core.shared_query(win.rank(rank)?)?;
    size.set(segment.size)?;
    disp_unit.set(segment.displacement_unit)?;
    baseptr.set(segment.base)
}

pub fn MPI_Win_create_dynamic(
    info: Option<Ref<Info>>,
    comm: Ref<Comm>,
    win: Out<Window>,
    abi: Abi,
) -> Result<()> {
    win.set(Window::new(window::Window::create_dynamic(&comm, &hints(info))?, abi))
}

pub fn MPI_Win_attach(win: Ref<Window>, base: Pointer, size: Aint) -> Result<()> {
    let size = size.non_negative(ErrorClass::Size)?;
    weft_valgrind::will_be_written(base.address().cast(), size);
    // SAFETY: MPI requires the memory to stay valid until it is detached.
    unsafe { win.core.attach(Memory::classify(base.address().cast(), size)) }
}

pub fn MPI_Win_detach(win: Ref<Window>, base: SendBuffer) -> Result<()> {
    win.core.detach(base.address().cast())
}

/// The handle ends even if a rank has died, but the failure still goes to the window's own handler.
pub fn MPI_Win_free(win: InOut<Window>) -> Result<(), Failure> {
    let window = win.freeable()?;
    window.core.require_idle()?;
    cache(&window).clear()?;
    let outcome = synchronize(&window.core, Step::Free, || window.core.free());
    let outcome = outcome.map_err(|error| Failure::on(window.id(), error));
    win.free()?;
    outcome
}
