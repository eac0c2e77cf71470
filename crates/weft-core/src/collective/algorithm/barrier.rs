use super::{powers_of_two, wide};
use crate::Result;
use crate::collective::link::Link;
use crate::collective::selection::{self, Barrier};
use crate::datatype::Buffer;
use crate::op::{Builtin, Op};
use crate::process::Process;

pub async fn barrier(link: &Link<'_>) -> Result<()> {
    let nothing = Buffer::empty();
    match selection::barrier(link.size(), link.is_crowded) {
        Barrier::Wide => {
            wide::allreduce(link, nothing, nothing, &Op::builtin(Builtin::NoOp)).await?
        }
        Barrier::Dissemination => dissemination(link).await,
    }
    Ok(())
}

pub async fn dissemination(link: &Link<'_>) {
    let nothing = Buffer::empty();
    for distance in powers_of_two(link.size()) {
        link.send_receive(nothing, link.after(distance), nothing, link.before(distance)).await;
    }
}

/// The same messages with no future, for a blocking call. False if [`barrier`] must run.
#[inline(always)]
pub fn at_once(link: &Link<'_>, process: &Process) -> bool {
    if !matches!(selection::barrier(link.size(), link.is_crowded), Barrier::Dissemination) {
        return false;
    }
    for distance in powers_of_two(link.size()) {
        let (to, from) = (link.after(distance), link.before(distance));
        link.swap_now(process, (Buffer::empty(), to), (Buffer::empty(), from));
    }
    true
}
