use super::allgather::allgather;
use super::partial::describe;
use super::reduce_scatter::reduce_scatter;
use super::{doubling, wide};
use crate::Result;
use crate::collective::blocks::{Blocks, Split};
use crate::collective::link::Link;
use crate::collective::selection::{self, Allreduce};
use crate::datatype::Buffer;
use crate::op::Op;
use crate::process::Process;

/// `input` may be `result` itself.
pub async fn allreduce(
    link: &Link<'_>,
    input: Buffer<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    match selection::allreduce(&describe(link, input, op)) {
        Allreduce::Doubling => doubling::allreduce(link, input, result, op).await,
        Allreduce::Wide => wide::allreduce(link, input, result, op).await,
        Allreduce::Split => {
            let (input, result) =
                (Split::even(input, link.size()), Split::even(result, link.size()));
            reduce_scatter(link, &input, result.share(link.rank), op).await?;
            allgather(link, None, Blocks::Split(&result)).await
        }
    }
}

/// For a blocking call. False if it has done nothing, and [`allreduce`] must run.
#[inline(always)]
pub fn at_once(
    link: &Link<'_>,
    process: &Process,
    (input, result): (Buffer<'_>, Buffer<'_>),
    op: &Op,
) -> bool {
    matches!(selection::allreduce(&describe(link, input, op)), Allreduce::Doubling)
        && doubling::allreduce_at_once(link, process, (input, result), op)
}
