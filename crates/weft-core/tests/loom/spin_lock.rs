//! The spin lock that processes share.

use std::sync::Arc;

use crate::mutex::Latch;
use crate::sync::UnsafeCell;
use crate::{Sharer, model};

#[test]
fn holders_exclude_each_other() {
    fn increment((latch, count): &(Latch, UnsafeCell<u32>)) -> u32 {
        // SAFETY: the latch is held, and Loom panics before an access that would race.
        latch
            .hold(&Sharer(1), true, || count.with_mut(|count| unsafe { count.replace(*count + 1) }))
            .unwrap()
    }
    model(|| {
        #[expect(clippy::arc_with_non_send_sync, reason = "Loom's threads share one real thread")]
        let shared = Arc::new((Latch::default(), UnsafeCell::new(0)));
        let theirs = shared.clone();
        let other = loom::thread::spawn(move || increment(&theirs));
        assert_eq!(increment(&shared) + other.join().unwrap(), 1);
    });
}
