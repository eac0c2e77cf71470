//! Operations as handles.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use weft_core::Result;
use weft_core::datatype::Datatype;
use weft_core::op::{self, Builtin};

use crate::abi::{Abi, Form};
use crate::api::datatype::lend::with_handle;
use crate::constants::handles;
use crate::constants::names::MPI_OP_NULL;
use crate::error::abort;
use crate::handle::Id;
use crate::handle_kind;
use crate::param::Handle;

/// `len` points to an `int` or an `MPI_Count`, by the form of the call that made the operation.
pub type Callback = unsafe extern "C" fn(*mut u8, *mut u8, len: *mut c_void, datatype: *mut c_void);

/// The object behind an `MPI_Op`.
#[derive(Clone, Copy)]
pub enum Op {
    Builtin(Builtin),
    User(UserOp),
}

#[derive(Clone, Copy)]
pub struct UserOp {
    pub callback: Callback,
    pub commutative: bool,
    pub abi: Abi,
    pub form: Form,
}

/// The operation of each code, counted from `MPI_OP_NULL`.
static BUILTIN: [Option<Op>; 32] = {
    let mut ops = [None; 32];
    let mut rest = Builtin::ALL;
    while let [op, others @ ..] = rest {
        let code = handles::OPS.find(op.name()).code();
        ops[(code - MPI_OP_NULL.code()) as usize] = Some(Op::Builtin(*op));
        rest = others;
    }
    ops
};

handle_kind!(Op, Op, {
    #[inline]
    fn builtin(code: i32) -> Option<&'static Self> {
        BUILTIN.get(code.wrapping_sub(MPI_OP_NULL.code()) as u32 as usize)?.as_ref()
    }

    fn share_builtin(&self) -> Option<Arc<Self>> {
        Some(Arc::new(*self))
    }
});

impl Handle<Op> {
    /// The operation of a one-sided call, which cannot be a user's.
    #[inline(always)]
    pub fn builtin(&self) -> Result<Builtin> {
        match *self.get()? {
            Op::Builtin(op) => Ok(op),
            Op::User(_) => Err(self.invalid("but one-sided calls take only built-in operations")),
        }
    }
}

/// The operation of a reduction on `datatype`, checked. It outlives both handles.
#[inline(always)]
pub fn bind(op: &Handle<Op>, datatype: &Handle<Datatype>) -> Result<op::Op> {
    let object = datatype.committed()?;
    let op = match *op.get()? {
        Op::Builtin(op) => op::Op::builtin(op),
        Op::User(user) => user.bind(object.clone(), datatype.id()),
    };
    op.check(object)?;
    Ok(op)
}

impl UserOp {
    fn bind(self, datatype: Datatype, id: Id<Datatype>) -> op::Op {
        let Self { callback, commutative, abi, form } = self;
        let function = move |input, inout, count: usize| {
            let (mut small, mut large) = (count as c_int, count as i64);
            let len =
                if form.is_large() { (&raw mut large).cast() } else { (&raw mut small).cast() };
            // SAFETY: the operation was created with this signature, and both buffers hold the
            // elements that it is told of.
            let call =
                |id: Id<_>| unsafe { callback(input, inout, len, id.cell(abi).as_mut_ptr()) };
            if let Err(error) = with_handle(&datatype, id, call) {
                abort(1, &format!("cannot call a reduction's function: {error}"));
            }
        };
        op::Op::user(function, commutative, form.max_count())
    }
}
