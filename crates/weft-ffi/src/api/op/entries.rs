//! User operations and local reduction (MPI 5.0, sections 6.9.5 and 6.9.7).

use super::handle::{Callback, Op, UserOp, bind};
use crate::prelude::*;

pointer_param!(UserFunction, "MPI_User_function *{}");
pointer_param!(LargeUserFunction, "MPI_User_function_c *{}");

fn create(
    function: *mut std::ffi::c_void,
    commutative: bool,
    form: Form,
    op: Out<Op>,
) -> Result<()> {
    // SAFETY: the argument is a function of this type, and is not null.
    let callback = unsafe { std::mem::transmute::<*mut std::ffi::c_void, Callback>(function) };
    op.set(Op::User(UserOp { callback, commutative, abi: op.arg.abi, form }))
}

pub fn MPI_Op_create(user_fn: UserFunction, commute: bool, op: Out<Op>) -> Result<()> {
    create(user_fn.non_null()?, commute, Form::Small, op)
}

pub fn MPI_Op_create_c(user_fn: LargeUserFunction, commute: bool, op: Out<Op>) -> Result<()> {
    create(user_fn.non_null()?, commute, Form::Large, op)
}

pub fn MPI_Op_free(op: InOut<Op>) -> Result<()> {
    op.free().map(drop)
}

pub fn MPI_Op_commutative(op: Ref<Op>, commute: Out<bool>) -> Result<()> {
    commute.set(match *op {
        Op::Builtin(op) => weft_core::op::Op::builtin(op).is_commutative(),
        Op::User(user) => user.commutative,
    })
}

pub fn MPI_Reduce_local(
    inbuf: SendBuffer,
    inoutbuf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
) -> Result<()> {
    let (input, inout) = (inbuf.of(count, &datatype)?, inoutbuf.of(count, &datatype)?);
    let op = bind(&op, &datatype)?;
    if input.origin() == inout.origin() && !inout.is_empty() {
        return Err(error!(Buffer, "inbuf and inoutbuf are both {:#x}", input.origin().addr()));
    }
    // SAFETY: MPI requires both buffers to be valid and disjoint, and they have one datatype.
    unsafe { op.apply(input, inout) };
    Ok(())
}
