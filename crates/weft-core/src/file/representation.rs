//! How numbers are stored in a file (MPI 5.0, section 14.5).

use std::sync::Arc;

use crate::datatype::{Buffer, Datatype, HostCopy, Predefined};
use crate::{Result, error};

/// A user's conversion function: `(memory, position, count, file_bytes)` converts `count` basic
/// elements of `memory`, from the one numbered `position`, to or from the start of `file_bytes`.
pub type Conversion = Box<dyn Fn(Buffer, usize, usize, *mut u8) -> Result<()> + Send + Sync>;

/// What `MPI_Register_datarep` is given.
pub struct UserRepresentation {
    pub name: String,
    /// `None` moves the bytes as they are.
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    pub size_in_file: Box<dyn Fn(Predefined) -> Result<usize> + Send + Sync>,
    /// The most elements that one call of a conversion function can take.
    pub max_count: usize,
}

#[derive(Clone)]
pub enum Representation {
    Native,
    /// The same as `Native`, since all hosts of a job are alike.
    Internal,
    External32,
    User(Arc<UserRepresentation>),
}

impl Representation {
    pub const BUILT_IN: [Self; 3] = [Self::Native, Self::Internal, Self::External32];

    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::User(user) => &user.name,
        }
    }

    /// A type with the size, extent and layout that `datatype` has in the file.
    pub fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => datatype.rescaled(&|named| Ok(named.external_size())),
            Self::User(user) => datatype.rescaled(&user.size_in_file),
        }
    }

    /// The bytes that `memory` takes in the file.
    pub(super) fn len_in_file(&self, memory: Buffer) -> Result<usize> {
        match self {
            Self::Native | Self::Internal => Ok(memory.len()),
            Self::External32 => memory.datatype().external_len(memory.count()),
            Self::User(_) => self.in_file(memory.datatype())?.packed_len(memory.count()),
        }
    }

    pub(super) fn is_native(&self) -> bool {
        matches!(self, Self::Native | Self::Internal)
    }

    /// Fills `bytes`, whose length is [`Self::len_in_file`].
    ///
    /// # Safety
    /// `memory` must be readable.
    pub(super) unsafe fn encode(&self, memory: Buffer, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: each branch only reads `memory`, and writes no more than `bytes`.
        unsafe {
            match self {
                Self::External32 => return memory.pack_external(bytes),
                Self::User(user) => match &user.write {
                    Some(write) => {
                        return user.convert(write, HostCopy::of(memory)?.get(), bytes).map(drop);
                    }
                    None => user.check_native_sizes(memory)?,
                },
                Self::Native | Self::Internal => {}
            }
            memory.pack(0, bytes);
        }
        Ok(())
    }

    /// Stores `bytes`, which the end of the file may have cut short. Returns their native size.
    ///
    /// # Safety
    /// `memory` must be writable.
    pub(super) unsafe fn decode(&self, bytes: &mut [u8], memory: Buffer) -> Result<usize> {
        // SAFETY: each branch writes only `memory`, and reads no more than `bytes`.
        unsafe {
            match self {
                Self::External32 => return memory.unpack_external(bytes),
                Self::User(user) => match &user.read {
                    Some(read) => {
                        let copy = HostCopy::of(memory)?;
                        return user
                            .convert(read, copy.get(), bytes)
                            .inspect(|_| copy.write_back());
                    }
                    None => user.check_native_sizes(memory)?,
                },
                Self::Native | Self::Internal => {}
            }
            memory.unpack(0, bytes);
        }
        Ok(bytes.len())
    }
}

impl UserRepresentation {
    /// Each array of `memory` as its type, its size in the file and its count.
    fn for_each_array(
        &self,
        memory: Buffer,
        mut visit: impl FnMut(Predefined, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let mut sizes = [None; Predefined::ALL.len()];
        let mut visit = |named: Predefined, count| {
            let known = &mut sizes[named as usize];
            let size = known.map_or_else(|| (self.size_in_file)(named), Ok)?;
            visit(named, *known.insert(size), count)
        };
        let mut result = Ok(());
        memory.datatype().for_each_array(0, memory.count(), &mut |named, _, count| {
            if result.is_ok() {
                result = visit(named, count);
            }
        });
        result
    }

    fn check_native_sizes(&self, memory: Buffer) -> Result<()> {
        self.for_each_array(memory, |named, size, _| {
            if size == named.size() {
                return Ok(());
            }
            let (datarep, name) = (&self.name, named.name());
            Err(error!(
                Conversion,
                "\"{datarep}\" gives {name} {size} bytes but does not convert it"
            ))
        })
    }

    /// Converts as many whole elements as `bytes` has, and returns their native size.
    ///
    /// # Safety
    /// `memory` must be valid for the accesses that `function` makes.
    unsafe fn convert(
        &self,
        function: &Conversion,
        memory: Buffer,
        bytes: &mut [u8],
    ) -> Result<usize> {
        // Each call's first element and first byte, and what has been taken so far.
        let mut calls = vec![(0, 0)];
        let (mut elements, mut offset, mut native, mut exhausted) = (0, 0, 0, false);
        self.for_each_array(memory, |named, size, wanted| {
            let present = (bytes.len() - offset).checked_div(size).unwrap_or(wanted);
            let mut left = if exhausted { 0 } else { wanted.min(present) };
            exhausted = left < wanted;
            native += left * named.size();
            while left > 0 {
                let count = left.min(self.max_count - elements % self.max_count);
                (elements, offset, left) = (elements + count, offset + count * size, left - count);
                if elements % self.max_count == 0 {
                    calls.push((elements, offset));
                }
            }
            Ok(())
        })?;
        for (position, offset) in calls.into_iter().filter(|call| call.0 < elements) {
            let count = (elements - position).min(self.max_count);
            function(memory, position, count, bytes[offset..].as_mut_ptr())?;
        }
        Ok(native)
    }
}
