//! Memory for communication.

use weft_core::environment::Allocations;

use crate::prelude::*;

static ALLOCATIONS: Allocations = Allocations::new();

pub fn MPI_Alloc_mem(size: Aint, info: Option<Ref<Info>>, baseptr: OutPointer) -> Result<()> {
    baseptr.non_null()?;
    let size = size.non_negative(ErrorClass::Arg)?;
    baseptr.set(ALLOCATIONS.allocate(size, &hints(info))?)
}

pub fn MPI_Free_mem(base: Pointer) -> Result<()> {
    // SAFETY: MPI forbids any use of the block after this call.
    unsafe { ALLOCATIONS.free(base.address().cast()) }
}
