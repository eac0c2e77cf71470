//! The sends that [flow control](super::flow_control) holds back.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use weft_transport::Peer;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::message::{Context, Envelope, Pattern};
use super::send_queue::SendQueue;

/// The messages of one sender that must not overtake each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Flow {
    pub context: Context,
    pub source: i32,
    reserved: u32,
}

impl Flow {
    pub fn of(&Envelope { context, source, .. }: &Envelope) -> Self {
        Self { context, source, reserved: 0 }
    }

    pub fn matching(&Pattern { context, source, .. }: &Pattern) -> RangeInclusive<(Flow, Peer)> {
        let flow = |any| Flow { context, source: source.unwrap_or(any), reserved: 0 };
        (flow(i32::MIN), Peer(0))..=(flow(i32::MAX), Peer(u32::MAX))
    }
}

/// The sends to one peer that are held back.
#[derive(Default)]
pub struct Held {
    /// No queue is empty.
    pub flows: BTreeMap<Flow, SendQueue>,
    /// The flows that the receiver has demanded, each with what is left of its batch.
    pub demands: VecDeque<(Flow, usize)>,
}

impl Held {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }

    #[inline]
    pub fn has(&self, envelope: &Envelope) -> bool {
        self.flows.contains_key(&Flow::of(envelope))
    }

    /// The flow whose oldest send may leave now, and whether that ends a batch.
    pub fn next(&mut self, has_room: bool) -> Option<(Flow, bool)> {
        while let Some((flow, left)) = self.demands.pop_front() {
            if self.flows.contains_key(&flow) {
                if left > 1 {
                    self.demands.push_front((flow, left - 1));
                }
                return Some((flow, left == 1));
            }
        }
        self.flows.keys().next().filter(|_| has_room).map(|&flow| (flow, false))
    }
}
