//! Datatypes as handles.

use std::sync::Arc;

use weft_core::Result;
use weft_core::datatype::{Datatype, Predefined};

use super::handle::Handle;
use crate::constants::names::MPI_DATATYPE_NULL;
use crate::constants::{Constant, handles, vendor};
use crate::fortran::kinds;
use crate::handle_kind;

const fn constant_of(predefined: Predefined) -> Constant {
    match predefined {
        Predefined::CFloat16 => vendor::names::MPIX_C_FLOAT16,
        Predefined::Bfloat16 => vendor::names::MPIX_BFLOAT16,
        _ => handles::DATATYPES.find(predefined.name()),
    }
}

/// The named datatype of each code, counted from `MPI_DATATYPE_NULL`.
static NAMED: [Option<Predefined>; 256] = {
    let mut named = [None; 256];
    let mut rest = Predefined::ALL;
    while let [predefined, others @ ..] = rest {
        let code = constant_of(*predefined).code();
        named[(code - MPI_DATATYPE_NULL.code()) as usize] = Some(*predefined);
        rest = others;
    }
    named
};

#[inline(always)]
fn named(code: i32) -> Option<Predefined> {
    *NAMED.get(code.wrapping_sub(MPI_DATATYPE_NULL.code()) as u32 as usize)?
}

handle_kind!(Datatype, Datatype, {
    #[inline(always)]
    fn builtin(code: i32) -> Option<&'static Self> {
        let widened = || kinds::is_marked(code).then(|| kinds::by_setting(code, named))?;
        named(code).or_else(widened).map(Datatype::predefined)
    }

    fn builtin_handle(&self) -> Option<Constant> {
        self.named().map(constant_of)
    }

    fn share_builtin(&self) -> Option<Arc<Self>> {
        Some(Arc::new(self.clone()))
    }
});

impl Handle<Datatype> {
    /// The datatype, for use in communication.
    #[inline(always)]
    pub fn committed(&self) -> Result<&Datatype> {
        match named(self.id().code()) {
            Some(named) => Ok(Datatype::predefined(named)),
            None => self.aside(Self::committed_by_user),
        }
    }

    fn committed_by_user<'a>(self) -> Result<&'a Datatype> {
        let datatype = self.get()?;
        if !datatype.is_committed() {
            return Err(self.invalid("which has not been committed"));
        }
        // SAFETY: `committed` ties the borrow to an argument of the current call.
        Ok(unsafe { datatype.borrow_for_call() })
    }
}
