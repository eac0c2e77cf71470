//! A file's stripes on Lustre, through the calls of its `lustre_user.h`.

use std::io;
use std::os::fd::AsRawFd;

use rustix::ioctl::opcode;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::file_system::FileSystem;
use super::storage::{Storage, checked};
use crate::info::Info;

/// `O_LOV_DELAY_CREATE`: a new file gets no layout yet. Other file systems ignore both flags.
pub(super) const DELAY_LAYOUT: i32 = libc::O_NOCTTY | libc::O_ASYNC;

const SET_STRIPE: u8 = 154;
const GET_STRIPE: u8 = 155;
const MAGIC_V1: u32 = 0x0bd1_0bd0;
/// As a count, every target. As the first target, Lustre's choice.
const ANY: u16 = u16::MAX;

/// The kernel is not told the buffer's size, and may copy a whole layout of up to 64 KiB into it.
const ROOM: usize = 128 << 10;

/// `struct lov_user_md_v1`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Descriptor {
    magic: u32,
    pattern: u32,
    object: [u8; 16],
    stripe_size: u32,
    stripe_count: u16,
    first_target: u16,
}

/// The blocks that a file is made of.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Striping {
    pub unit: u64,
    /// The number of servers, or 0 if the file system does not say.
    factor: u64,
}

impl Striping {
    pub fn plain(block: u64) -> Self {
        Self { unit: block, factor: 0 }
    }

    /// `None` on other file systems. Lustre's `st_blksize` is a constant, and not the stripe.
    pub fn of(storage: &Storage) -> Option<Self> {
        let layout = control(storage, GET_STRIPE, Descriptor::new_zeroed())?.ok()?;
        (layout.stripe_size != 0)
            .then_some(Self { unit: layout.stripe_size.into(), factor: layout.stripe_count.into() })
    }

    /// What the hints ask of a new file, if anything. Lustre takes 0 for its default.
    pub fn wanted(info: &Info) -> Option<Self> {
        let unit = info.parse::<u32>("striping_unit").unwrap_or(0);
        let factor = match info.parse::<i32>("striping_factor") {
            Some(-1) => ANY,
            // Lustre takes at most 2,000, and gives the largest numbers other meanings.
            factor => factor.unwrap_or(0).clamp(0, 2000) as u16,
        };
        (unit != 0 || factor != 0).then_some(Self { unit: unit.into(), factor: factor.into() })
    }

    /// Stripes a file that was opened with [`DELAY_LAYOUT`], unless it has its layout already.
    pub fn apply(self, storage: &Storage) -> io::Result<()> {
        let wanted = Descriptor {
            stripe_size: self.unit as u32,
            stripe_count: self.factor as u16,
            first_target: ANY,
            ..Descriptor::new_zeroed()
        };
        match control(storage, SET_STRIPE, wanted) {
            Some(Err(cause)) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
            _ => Ok(()),
        }
    }

    pub fn describe(self, info: &mut Info) {
        if self.factor != 0 {
            info.set("striping_unit", self.unit.to_string());
            info.set("striping_factor", self.factor.to_string());
        }
    }
}

/// `None` if the file is not on Lustre, where the request could mean anything.
fn control(
    storage: &Storage,
    number: u8,
    descriptor: Descriptor,
) -> Option<io::Result<Descriptor>> {
    (FileSystem::of(storage) == Ok(FileSystem::LUSTRE)).then_some(())?;
    let mut buffer = vec![Descriptor::new_zeroed(); ROOM / size_of::<Descriptor>()];
    buffer[0] = Descriptor { magic: MAGIC_V1, ..descriptor };
    let request = opcode::write::<libc::c_long>(b'f', number);
    let called = storage.with_descriptor("stripe", |file| {
        // SAFETY: on Lustre both requests take a descriptor, and write no more than `ROOM` bytes.
        Ok(checked(unsafe { libc::ioctl(file.as_raw_fd(), request as _, buffer.as_mut_ptr()) }))
    });
    Some(called.map_err(io::Error::other).flatten().map(|()| buffer[0]))
}
