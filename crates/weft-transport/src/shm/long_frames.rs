//! Writes frames that may not fit a cell: into a shuttle if there is one, and otherwise into the
//! ring, in the way that [`Stores`](super::stores::Stores) chooses.

use zerocopy::IntoBytes;

use super::link::WAYBILL;
use super::ring::INLINE;
use super::shuttles::Waybill;
use super::stores::{LONG_FRAME, Target};
use super::{LinkId, Shm};
use crate::copy::copy_past_cache;
use crate::post::Post;
use crate::transport::join;

impl Shm {
    #[inline(always)]
    fn try_send_shuttle(
        &mut self,
        id: LinkId,
        (bill, room): (Waybill, *mut [u8]),
        fill: impl FnOnce(&mut [u8]),
    ) -> Post {
        let post = self.push(id, WAYBILL, size_of::<Waybill>(), |cell, _| {
            // SAFETY: this end owns the shuttle until the cell is stamped.
            fill(unsafe { &mut *room });
            cell.copy_from_slice(bill.as_bytes());
        });
        if post == Post::Done {
            self.links[id.0 as usize].shuttles.dispatch(bill);
        }
        post
    }

    #[inline(never)]
    pub(super) fn try_send_outside_cell(
        &mut self,
        id: LinkId,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Post {
        if let Some(shuttle) = self.links[id.0 as usize].find_shuttle(kind.into(), len) {
            return self.try_send_shuttle(id, shuttle, fill);
        }
        if len < LONG_FRAME {
            return self.push(id, kind.into(), len, |slot, _| fill(slot));
        }
        let mut stage = std::mem::take(&mut self.stage);
        let post = self.push(id, kind.into(), len, |slot, stores| {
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

    pub fn try_send_parts(&mut self, id: LinkId, label: u16, header: &[u8], data: &[u8]) -> Post {
        let len = header.len() + data.len();
        self.ensure_ring(id);
        if len > INLINE
            && let Some(shuttle) = self.links[id.0 as usize].find_shuttle(label, len)
        {
            return self.try_send_shuttle(id, shuttle, |room| join(header, data, room));
        }
        self.push(id, label, len, |slot, stores| {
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
