//! Creates a queue pair with as large an inline size as the device allows.

use weft_verbs::{Device, Error, QueuePairSizes, Service};

use super::send_queue::SendQueue;

/// No attribute gives the inline limit, so it is found by trying. Larger sizes only make every
/// request larger.
const INLINE_SIZES: [u32; 7] = [220, 128, 96, 80, 48, 32, 0];

/// What has been learnt of a device's inline limit. The kernel may log each refusal, and each takes
/// the firmware's time, so none is provoked twice.
#[derive(Clone, Copy, Debug, Default)]
pub struct InlineLimit {
    /// The size that the device has accepted, having refused all larger ones as invalid.
    proven: Option<u32>,
}

impl InlineLimit {
    /// Returns the queue pair and its number.
    pub fn create<D: Device>(
        &mut self,
        device: &D,
        service: Service,
        (sends, receives): (u32, u32),
        (completions, shared): (&D::CompletionQueue, Option<&D::SharedQueue>),
    ) -> Result<(SendQueue<D>, u32), Error> {
        let create = |inline_bytes| {
            let sizes = QueuePairSizes { sends, receives, inline_bytes };
            let (pair, number, granted) =
                device.create_queue_pair(service, sizes, completions, shared)?;
            Ok((SendQueue::new(pair, sends, granted.min(inline_bytes)), number))
        };
        if let Some(proven) = self.proven {
            return create(proven);
        }
        let mut sizes = INLINE_SIZES.into_iter();
        loop {
            let size = sizes.next().unwrap_or(0);
            match create(size) {
                Err(Error { errno: libc::EINVAL, .. }) if size > 0 => {}
                // It may be a passing shortage, so it teaches nothing about the limit.
                Err(Error { errno: libc::ENOMEM, .. }) if size > 0 => return create(0),
                outcome => return outcome.inspect(|_| self.proven = Some(size)),
            }
        }
    }
}
