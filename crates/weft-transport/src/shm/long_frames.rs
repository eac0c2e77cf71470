//! Writes frames that may be long, in the way that [`Stores`](super::stores::Stores) chooses.

use super::stores::{LONG_FRAME, Target};
use super::{LinkId, Shm};
use crate::copy::copy_past_cache;
use crate::post::Post;
use crate::transport::join;

impl Shm {
    #[inline(never)]
    pub(super) fn try_send_staged(
        &mut self,
        id: LinkId,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Post {
        let mut stage = std::mem::take(&mut self.stage);
        let post = self.push(id, kind, len, |slot, stores| {
            stores.write(len, |target| match target {
                Target::Cache => fill(slot),
                Target::Memory => {
                    stage.resize(len.max(stage.len()), 0);
                    fill(&mut stage[..len]);
                    // SAFETY: the slot has `len` bytes, and is not the stage.
                    unsafe { copy_past_cache(&stage[..len], slot.as_mut_ptr()) };
                }
            });
        });
        self.stage = stage;
        post
    }

    pub fn try_send_parts(&mut self, id: LinkId, kind: u8, header: &[u8], data: &[u8]) -> Post {
        let len = header.len() + data.len();
        self.ensure_ring(id);
        self.push(id, kind, len, |slot, stores| {
            if len < LONG_FRAME {
                return join(header, data, slot);
            }
            stores.write(len, |target| match target {
                Target::Cache => join(header, data, slot),
                // SAFETY: the slot has room for both, and is neither.
                Target::Memory => unsafe {
                    if !header.is_empty() {
                        copy_past_cache(header, slot.as_mut_ptr());
                    }
                    copy_past_cache(data, slot[header.len()..].as_mut_ptr());
                },
            });
        })
    }
}
