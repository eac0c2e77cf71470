//! Allreduce by recursive doubling.

use super::partial::{Partial, Side};
use super::powers_of_two;
use crate::Result;
use crate::collective::link::Link;
use crate::collective::workspace::Workspace;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::op::{Kernel, Op};
use crate::process::Process;

/// The most bytes that [`allreduce_at_once`] takes.
const SHORT: usize = 256;

/// One rank's part. The first ranks pair up, and the odd one plays for both, to leave a power of two.
struct Plan {
    rank: usize,
    players: usize,
    pairs: usize,
}

impl Plan {
    #[inline(always)]
    fn new(link: &Link<'_>) -> Self {
        let players = 1 << link.size().ilog2();
        Self { rank: link.rank, players, pairs: link.size() - players }
    }

    fn is_paired(&self) -> bool {
        self.rank < 2 * self.pairs
    }

    /// Partners both put the lower ranks' operand on the left, even if the operation is said to
    /// commute: the maximum of 0.0 and -0.0 depends on the order, and all must get the same bits.
    #[inline(always)]
    fn partners(&self) -> impl Iterator<Item = (usize, Side)> + Send + use<> {
        let pairs = self.pairs;
        let player = if self.is_paired() { self.rank / 2 } else { self.rank - pairs };
        powers_of_two(self.players).map(move |bit| {
            let other = player ^ bit;
            let partner = if other < pairs { 2 * other + 1 } else { other + pairs };
            (partner, if other < player { Side::Before } else { Side::After })
        })
    }
}

pub async fn allreduce(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (plan, rank) = (Plan::new(link), link.rank);
    if plan.is_paired() && rank.is_multiple_of(2) {
        link.send(input, rank + 1).await;
        link.receive(result, rank + 1).await;
        return Ok(());
    }
    let spare = Workspace::like(input)?;
    let mut partial = Partial::new(op, input, result, spare.buffer());
    if plan.is_paired() {
        partial.take_from(link, rank - 1, Side::Before).await;
    }
    for (partner, side) in plan.partners() {
        link.send_receive(partial.value(), partner, partial.landing(side), partner).await;
        partial.absorb(side);
    }
    partial.settle(link);
    if plan.is_paired() {
        link.send(result, rank - 1).await;
    }
    Ok(())
}

/// The same messages and arithmetic with no future and no workspace, which would cost a blocking
/// call on a few numbers more than its messages do. False if that does not apply, on this rank.
#[inline(always)]
pub fn allreduce_at_once(
    link: &Link<'_>,
    process: &Process,
    (input, result): (Buffer<'_>, Buffer<'_>),
    op: &Op,
) -> bool {
    let (plan, len) = (Plan::new(link), result.len());
    let kernel = op.as_builtin().zip(result.datatype().element());
    let (Some(mut value), Some(result), Some((op, element))) =
        (input.contiguous(), result.contiguous(), kernel)
    else {
        return false;
    };
    let Some(kernel) = Kernel::find(op, element) else { return false };
    if !(1..=SHORT).contains(&len) || input.len() != len || plan.players == 1 || plan.is_paired() {
        return false;
    }
    let mut landing = [0; SHORT];
    let landing = landing.as_mut_ptr();
    // SAFETY: `value`, `result` and `landing` each have `len` bytes (see `link`), and the first two
    // are equal or apart.
    unsafe {
        let bytes = |start| Buffer::new(start, len, Datatype::predefined(Predefined::Byte));
        for (partner, side) in plan.partners() {
            link.swap_now(process, (bytes(value), partner), (bytes(landing), partner));
            match side {
                Side::Before => kernel.run(landing, value, result, len),
                Side::After => kernel.run(value, landing, result, len),
            }
            value = result;
        }
    }
    true
}
