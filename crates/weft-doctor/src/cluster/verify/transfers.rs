//! The MPI program that verifies one path. Its two ranks go through the same list of transfers, and
//! each checks every byte that it gets.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::{Duration, Instant};
use std::{fmt, io, slice};

use serde::{Deserialize, Serialize};

use super::memory::{Buffer, GUARD, Layout, Memory, SMALL_ROOM};
use crate::cluster::mpi::{BXOR, Handle, IGNORE_STATUS, INFO_NULL, Mpi, WORLD};
use crate::cluster::{Intake, pattern, stream};
use crate::host::Tree;

/// Inline, one frame, several eager frames, and above every transport's eager limit.
const LENGTHS: [usize; 4] = [8, 1001, 20_011, 150_001];
/// From 1 MiB, a new buffer may be registered in pieces.
const LONGEST: usize = (1 << 20) + 4099;

/// The list is repeated for this long, so that a fast path carries far more.
const TIME: Duration = Duration::from_millis(500);
const MOST_WRONG: usize = 20;

/// What one rank has found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    pub transfers: u64,
    pub bytes: u64,
    /// The first transfers that were wrong, and how.
    pub wrong: Vec<String>,
    pub intake: Option<Intake>,
    /// The speed of each of its host's interfaces, in Mb/s.
    pub interfaces: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Send {
    Blocking,
    Nonblocking,
    Synchronous,
    /// The message arrives before its receive is posted.
    Unexpected,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Put,
    Get,
    Accumulate,
}

struct Window<'a, 'b> {
    handle: Handle,
    buffer: &'a mut Buffer<'b>,
    /// That of the peer's buffer.
    displacement: usize,
    name: String,
}

struct Script<'a> {
    mpi: &'a Mpi,
    peer: c_int,
    strided: Handle,
    /// Both ranks count every transfer, so no two carry the same data.
    seed: usize,
    checked: Checked,
}

/// Sends too few frames for the pair to be given a connection.
pub fn few(mpi: &Mpi) -> io::Result<Checked> {
    let mut script = Script::new(mpi);
    for (memory, mode) in
        [(Memory::Heap, Send::Blocking), (Memory::Noncontiguous, Send::Synchronous)]
    {
        memory.lend(mpi, |buffer| {
            LENGTHS[..3].iter().try_for_each(|&len| script.exchange(buffer, len, mode))
        })?;
    }
    Ok(script.checked)
}

pub fn all(mpi: &Mpi) -> io::Result<Checked> {
    let (mut script, start) = (Script::new(mpi), Instant::now());
    loop {
        for memory in Memory::ALL {
            memory.lend(mpi, |buffer| script.messages(buffer))?;
        }
        script.collectives();
        script.windows()?;
        if mpi.share((start.elapsed() < TIME).into(), 0) == 0 {
            break;
        }
    }
    let net = Tree::new("/sys/class/net".as_ref());
    let speed = |name: String| Some((name.clone(), net.at(name).number("speed")?.try_into().ok()?));
    let interfaces = net.names().into_iter().filter_map(speed).collect();
    Ok(Checked { intake: Some(stream::run(mpi)), interfaces, ..script.checked })
}

impl<'a> Script<'a> {
    fn new(mpi: &'a Mpi) -> Self {
        let strided = Layout::strided_type(mpi);
        Self { mpi, peer: 1 - mpi.rank, strided, seed: 0, checked: Checked::default() }
    }

    fn layout(&self, memory: Memory, len: usize) -> Layout {
        match memory {
            Memory::Noncontiguous => Layout::strided(len, self.strided),
            _ => Layout::contiguous(len),
        }
    }

    fn next_seed(&mut self) -> usize {
        self.seed += 1;
        self.seed
    }

    fn check(&mut self, found: &[u8], (layout, image): (Layout, &[u8]), what: fmt::Arguments) {
        let Checked { transfers, bytes, wrong, .. } = &mut self.checked;
        (*transfers, *bytes) = (*transfers + 1, *bytes + layout.bytes() as u64);
        let difference =
            pattern::compare(&found[..image.len()], image).filter(|_| wrong.len() < MOST_WRONG);
        wrong.extend(difference.map(|how| format!("{} B {what}: {how}", layout.bytes())));
    }

    fn messages(&mut self, buffer: &mut Buffer) -> io::Result<()> {
        if matches!(buffer.memory, Memory::Heap | Memory::Shared | Memory::ReadOnly) {
            self.exchange(buffer, LONGEST, Send::Blocking)?;
        }
        for mode in [Send::Blocking, Send::Nonblocking, Send::Synchronous, Send::Unexpected] {
            // By now the buffer has been used often enough to be in the registration cache.
            if mode == Send::Synchronous {
                buffer.renew()?;
            }
            LENGTHS.iter().try_for_each(|&len| self.exchange(buffer, len, mode))?;
        }
        Ok(())
    }

    /// One message in each direction.
    fn exchange(&mut self, buffer: &mut Buffer, len: usize, mode: Send) -> io::Result<()> {
        let (mpi, peer, memory) = (self.mpi, self.peer, buffer.memory);
        let layout @ Layout { count, datatype, .. } = self.layout(memory, len);
        for sender in 0..2 {
            let image = layout.image(self.next_seed());
            if mpi.rank == sender {
                buffer.store(&image);
                // SAFETY: the buffer holds the whole layout, and each send ends within the closure.
                buffer.send_with(|data| unsafe {
                    let mut request = 0;
                    match mode {
                        Send::Synchronous => (mpi.ssend)(data, count, datatype, peer, 0, WORLD),
                        Send::Nonblocking => {
                            (mpi.isend)(data, count, datatype, peer, 0, WORLD, &mut request);
                            (mpi.waitall)(1, &mut request, IGNORE_STATUS)
                        }
                        _ => (mpi.send)(data, count, datatype, peer, 0, WORLD),
                    };
                })?;
                continue;
            }
            buffer.store(&layout.blank());
            // SAFETY: the buffer holds the whole layout, and the calls block.
            unsafe {
                if mode == Send::Unexpected {
                    (mpi.probe)(peer, 0, WORLD, IGNORE_STATUS);
                }
                (mpi.recv)(buffer.data(), count, datatype, peer, 0, WORLD, IGNORE_STATUS);
            }
            let call = match mode {
                Send::Blocking => "MPI_Send",
                Send::Nonblocking => "MPI_Isend",
                Send::Synchronous => "MPI_Ssend",
                Send::Unexpected => "MPI_Send, ahead of its receive,",
            };
            self.check(buffer.bytes, (layout, &image), format_args!("by {call} in {memory}"));
        }
        Ok(())
    }

    fn collectives(&mut self) {
        let mpi = self.mpi;
        let mut buffer = Buffer { bytes: &mut vec![0; SMALL_ROOM], memory: Memory::Heap };
        for (layout, root) in LENGTHS.map(Layout::contiguous).into_iter().zip([0, 1, 1, 0]) {
            let image = layout.image(self.next_seed());
            buffer.store(&if mpi.rank == root { image.clone() } else { layout.blank() });
            mpi.broadcast(&mut buffer.bytes[GUARD..][..layout.bytes()], root);
            self.check(buffer.bytes, (layout, &image), format_args!("by MPI_Bcast"));

            let seeds = [self.next_seed(), self.next_seed()];
            let ours = layout.image(seeds[mpi.rank as usize]);
            let Layout { count, datatype, .. } = layout;
            // SAFETY: both buffers hold the whole layout, and the call blocks.
            unsafe {
                (mpi.allreduce)(ours[GUARD..].as_ptr(), buffer.data(), count, datatype, BXOR, WORLD)
            };
            self.check(
                buffer.bytes,
                (layout, &layout.combined_image(seeds)),
                format_args!("by MPI_Allreduce"),
            );
        }
    }

    fn windows(&mut self) -> io::Result<()> {
        let (mpi, size, mut handle) = (self.mpi, SMALL_ROOM as isize, 0);
        for memory in Memory::ALL.into_iter().filter(|memory| memory.suits_a_window()) {
            memory.lend(mpi, |buffer| {
                // SAFETY: every buffer has this size, and `use_and_free` ends the window.
                unsafe {
                    (mpi.win_create)(
                        buffer.bytes.as_mut_ptr(),
                        size,
                        1,
                        INFO_NULL,
                        WORLD,
                        &mut handle,
                    )
                };
                let name = format!("a window in {memory}");
                self.use_and_free(Window { handle, buffer, displacement: 0, name })
            })?;
        }
        Memory::Heap.lend(mpi, |buffer| {
            let start = buffer.bytes.as_mut_ptr();
            // SAFETY: as above.
            unsafe {
                (mpi.win_create_dynamic)(INFO_NULL, WORLD, &mut handle);
                (mpi.win_attach)(handle, start, size);
            }
            let displacement = [0, 1].map(|rank| mpi.share(start.addr(), rank))[self.peer as usize];
            self.use_and_free(Window {
                handle,
                buffer,
                displacement,
                name: "a dynamic window".into(),
            })
        })?;
        let mut start = null_mut();
        // SAFETY: the window has this size, and its memory is not used once it is freed.
        let bytes = unsafe {
            (mpi.win_allocate)(size, 1, INFO_NULL, WORLD, &mut start, &mut handle);
            start.write_bytes(0, SMALL_ROOM);
            slice::from_raw_parts_mut(start, SMALL_ROOM)
        };
        let (buffer, name) =
            (&mut Buffer { bytes, memory: Memory::Heap }, "MPI_Win_allocate's window".into());
        self.use_and_free(Window { handle, buffer, displacement: 0, name })
    }

    fn use_and_free(&mut self, mut window: Window) -> io::Result<()> {
        let outcome = window.buffer.memory.lend(self.mpi, |origin| {
            // An origin's buffer is copied at its first use, and may be registered at its second.
            for access in [Access::Put, Access::Get, Access::Put, Access::Accumulate] {
                let lengths = if access == Access::Accumulate { &LENGTHS[..3] } else { &LENGTHS };
                lengths.iter().for_each(|&len| self.access(&mut window, origin, len, access));
            }
            Ok(())
        });
        // SAFETY: the last fence has ended every access.
        unsafe { (self.mpi.win_free)(&mut window.handle) };
        outcome
    }

    /// Both ranks access each other's window in one epoch.
    fn access(&mut self, window: &mut Window, origin: &mut Buffer, len: usize, access: Access) {
        let (mpi, peer, handle) = (self.mpi, self.peer, window.handle);
        let layout @ Layout { count, datatype, .. } = self.layout(origin.memory, len);
        let [in_origins, in_windows] = [(); 2].map(|()| [self.next_seed(), self.next_seed()]);
        let (ours, theirs) = (mpi.rank as usize, peer as usize);
        let (mut fetched, at) = (layout.blank(), (window.displacement + GUARD) as isize);
        origin.store(&layout.image(in_origins[ours]));
        window.buffer.store(&layout.image(in_windows[ours]));
        // SAFETY: every buffer holds the whole layout, and none is touched between the fences.
        unsafe {
            (mpi.win_fence)(0, handle);
            let (data, result) = (origin.data(), fetched[GUARD..].as_mut_ptr());
            match access {
                Access::Put => (mpi.put)(data, count, datatype, peer, at, count, datatype, handle),
                Access::Get => (mpi.get)(data, count, datatype, peer, at, count, datatype, handle),
                Access::Accumulate => (mpi.get_accumulate)(
                    data, count, datatype, result, count, datatype, peer, at, count, datatype,
                    BXOR, handle,
                ),
            };
            (mpi.win_fence)(0, handle);
        }
        let mut check = |found: &[u8], image: Vec<u8>, call: &str| {
            self.check(found, (layout, &image), format_args!("by {call} {}", window.name))
        };
        match access {
            Access::Put => {
                check(window.buffer.bytes, layout.image(in_origins[theirs]), "MPI_Put to")
            }
            Access::Get => check(origin.bytes, layout.image(in_windows[theirs]), "MPI_Get from"),
            Access::Accumulate => {
                let combined = layout.combined_image([in_windows[ours], in_origins[theirs]]);
                check(window.buffer.bytes, combined, "MPI_Get_accumulate to");
                check(&fetched, layout.image(in_windows[theirs]), "MPI_Get_accumulate from");
            }
        }
    }
}
