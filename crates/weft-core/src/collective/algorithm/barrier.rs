use super::{powers_of_two, wide};
use crate::Result;
use crate::collective::link::Link;
use crate::collective::selection::{self, Barrier};
use crate::datatype::Buffer;
use crate::op::{Builtin, Op};

pub async fn barrier(link: &Link<'_>) -> Result<()> {
    let nothing = Buffer::empty();
    match selection::barrier(link.size(), link.is_crowded) {
        Barrier::Wide => {
            wide::allreduce(link, nothing, nothing, &Op::builtin(Builtin::NoOp)).await?
        }
        Barrier::Dissemination => {
            for distance in powers_of_two(link.size()) {
                link.send_receive(nothing, link.after(distance), nothing, link.before(distance))
                    .await;
            }
        }
    }
    Ok(())
}
