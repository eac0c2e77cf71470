//! Shares a large transfer among the lanes to a peer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::link::Events;
use crate::post::Token;

/// Stripes are cut at multiples of this, so that few pages are registered for two rails.
const GRAIN: usize = 4096;

/// Reports the end of a transfer to its caller.
pub enum TransferHandle {
    Whole(Token),
    /// The last part to end reports for all, so no memory is in use after the report.
    Part(Arc<(Token, AtomicBool)>),
}

impl TransferHandle {
    /// A handle for one more part of the same transfer.
    pub fn share(&mut self) -> Self {
        let whole = match self {
            Self::Whole(token) => Arc::new((*token, AtomicBool::new(true))),
            Self::Part(whole) => whole.clone(),
        };
        *self = Self::Part(whole.clone());
        Self::Part(whole)
    }

    /// Marks the whole as failed.
    pub fn mark_failed(&self) {
        if let Self::Part(whole) = self {
            whole.1.store(false, Relaxed);
        }
    }

    pub fn complete(self, succeeded: bool, events: &mut impl Events) {
        if !succeeded {
            self.mark_failed();
        }
        match self {
            Self::Whole(token) => events.transfer_ended(token, succeeded),
            Self::Part(whole) => {
                if let Some((token, all_succeeded)) = Arc::into_inner(whole) {
                    events.transfer_ended(token, all_succeeded.into_inner());
                }
            }
        }
    }
}

/// Cuts `len` bytes into one range for each weight. A range may be empty.
pub fn cut(len: usize, weights: &[u64]) -> impl Iterator<Item = Range<usize>> {
    let total: u64 = weights.iter().sum();
    weights.iter().scan((0, 0), move |(start, weighed), weight| {
        *weighed += weight;
        let share = (len as u128 * u128::from(*weighed) / u128::from(total)) as usize;
        let end = if *weighed == total { len } else { share / GRAIN * GRAIN };
        Some(std::mem::replace(start, end)..end)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn stripes_cover_the_transfer_in_proportion(
            len in 0..1usize << 40,
            weights in prop::collection::vec(1..800_000u64, 1..9),
        ) {
            let (mut end, total) = (0, weights.iter().sum::<u64>() as f64);
            for (range, &weight) in cut(len, &weights).zip(&weights) {
                prop_assert_eq!(range.start, end);
                let fair = len as f64 * weight as f64 / total;
                prop_assert!((range.len() as f64 - fair).abs() <= GRAIN as f64 + 1.0);
                end = range.end;
            }
            prop_assert_eq!(end, len);
        }
    }
}
