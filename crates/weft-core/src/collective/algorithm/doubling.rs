//! Allreduce by recursive doubling.

use super::partial::{Partial, Side};
use super::powers_of_two;
use crate::Result;
use crate::collective::link::Link;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

/// Partners both put the lower ranks' operand on the left, even if the operation is said to
/// commute: the maximum of 0.0 and -0.0 depends on the order, and all must get the same bits.
pub async fn allreduce(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let rank = link.rank;
    let players = 1 << link.size().ilog2();
    // The first ranks pair up, and the odd one plays for both, to leave a power of two.
    let pairs = link.size() - players;
    let paired = rank < 2 * pairs;
    if paired && rank.is_multiple_of(2) {
        link.send(input, rank + 1).await;
        link.receive(result, rank + 1).await;
        return Ok(());
    }
    let spare = Workspace::like(input)?;
    let mut partial = Partial::new(op, input, result, spare.buffer());
    if paired {
        partial.take_from(link, rank - 1, Side::Before).await;
    }
    let player = if paired { rank / 2 } else { rank - pairs };
    for bit in powers_of_two(players) {
        let other = player ^ bit;
        let partner = if other < pairs { 2 * other + 1 } else { other + pairs };
        let side = if other < player { Side::Before } else { Side::After };
        let sending = link.start_send(partial.value(), partner);
        link.receive(partial.landing(side), partner).await;
        link.finish(sending).await;
        partial.absorb(side);
    }
    partial.settle(link);
    if paired {
        link.send(result, rank - 1).await;
    }
    Ok(())
}
