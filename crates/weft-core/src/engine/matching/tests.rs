//! Both queues against a plain list that is searched from its start.

use proptest::prelude::*;

use super::*;
use crate::engine::message::Context;

impl Identified for usize {
    fn id(&self) -> Option<u64> {
        Some(*self as u64)
    }
}

fn envelope() -> impl Strategy<Value = Envelope> {
    (0..2u64, 0..4, 0..6).prop_map(|(id, source, tag)| Envelope {
        context: Context(id),
        source,
        tag,
    })
}

/// Rolls below the bias add an entry, so a high bias makes the queue outgrow [`UNINDEXED`].
fn steps() -> impl Strategy<Value = (u8, Vec<(u8, Envelope, usize)>)> {
    (30..90u8, prop::collection::vec((0..100u8, envelope(), 0..4usize), 0..900))
}

fn take_first<T>(list: &mut Vec<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    list.iter().position(wanted).map(|position| list.remove(position))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_message_gets_the_oldest_matching_receive((bias, steps) in steps()) {
        let (mut queue, mut plain) = (Posted::default(), Vec::new());
        for (id, (roll, envelope, shape)) in steps.into_iter().enumerate() {
            if roll < bias {
                queue.push(pattern_of(&envelope, shape), id);
                plain.push((pattern_of(&envelope, shape), id));
            } else if roll >= 96 && !plain.is_empty() {
                let (_, id) = plain.remove(id % plain.len());
                prop_assert!(queue.withdraw(id as u64));
                prop_assert!(!queue.withdraw(id as u64));
            } else {
                let awaits = plain.iter().any(|&(pattern, _)| Pattern { tag: None, ..pattern }.matches(&envelope));
                prop_assert_eq!(queue.awaits(envelope.context, envelope.source), awaits);
                let expected = take_first(&mut plain, |(pattern, _)| pattern.matches(&envelope));
                prop_assert_eq!(queue.take(&envelope), expected.map(|(_, id)| id));
            }
        }
    }

    #[test]
    fn a_receive_gets_the_oldest_matching_message((bias, steps) in steps()) {
        let (mut queue, mut plain) = (Unexpected::default(), Vec::new());
        for (id, (roll, envelope, shape)) in steps.into_iter().enumerate() {
            if roll < bias {
                queue.push(envelope, id);
                plain.push((envelope, id));
            } else if roll >= 96 && !plain.is_empty() {
                let (_, id) = plain.remove(id % plain.len());
                prop_assert_eq!(queue.withdraw(id as u64), Some(id));
            } else {
                let pattern = pattern_of(&envelope, shape);
                let expected = take_first(&mut plain, |(envelope, _)| pattern.matches(envelope));
                prop_assert_eq!(queue.peek(&pattern).copied(), expected);
                prop_assert_eq!(queue.take(&pattern), expected);
            }
            prop_assert_eq!(queue.is_empty(), plain.is_empty());
        }
    }
}
