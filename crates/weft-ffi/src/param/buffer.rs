//! The address of a message, which a count and a datatype make into a `Buffer`.

use weft_core::datatype::{Buffer, Datatype};
use weft_core::{Error, Result, error};

use super::handle::Handle;
use super::integer::Integer;
use crate::constants::names::MPI_IN_PLACE;
use crate::pointer_param;
use crate::word::Arg;

/// Linux maps nothing below this, so a smaller displacement from `MPI_BOTTOM` is no address.
pub const LOWEST_ADDRESS: isize = 4096;

macro_rules! buffer_param {
    ($(#[$doc:meta])* $name:ident, $declaration:literal) => {
        pointer_param!($(#[$doc])* $name, $declaration);

        impl $name {
            #[inline(always)]
            pub fn of<'a, T>(
                &self,
                count: Integer<T>,
                datatype: &'a Handle<Datatype>,
            ) -> Result<Buffer<'a>> {
                let count = count.count()?;
                match datatype.committed() {
                    Ok(datatype) => self.with(count, datatype),
                    // Erroneous, but harmless, and programs built for MPICH rely on it.
                    Err(_) if count == 0 && datatype.is_null() => Ok(Buffer::empty()),
                    Err(error) => Err(error),
                }
            }

            #[inline(always)]
            pub fn with<'a>(&self, count: usize, datatype: &'a Datatype) -> Result<Buffer<'a>> {
                self.check(count, datatype)?;
                // SAFETY: `check` has had `packed_len` accept the count.
                Ok(unsafe { Buffer::new(self.address.cast(), count, datatype) })
            }

            #[inline(always)]
            pub fn check(&self, count: usize, datatype: &Datatype) -> Result<()> {
                check(self.address.cast(), self.arg, count, datatype)
            }

            #[inline]
            pub fn is_in_place(&self) -> bool {
                self.is(MPI_IN_PLACE)
            }
        }
    };
}

buffer_param!(
    /// Memory that the call only reads.
    SendBuffer,
    "const void *{}"
);
buffer_param!(
    /// Memory that the call may write.
    RecvBuffer,
    "void *{}"
);

#[inline(always)]
fn check(address: *mut u8, arg: Arg, count: usize, datatype: &Datatype) -> Result<()> {
    let len = datatype.packed_len(count)?;
    if (address.is_null() || MPI_IN_PLACE.matches(address as i64, arg.abi)) && len > 0 {
        arg.aside(move |arg| check_special(address, arg, len, datatype))?;
    }
    Ok(())
}

/// Null is `MPI_BOTTOM`, which makes sense only with a datatype made of absolute addresses.
#[cold]
fn check_special(address: *mut u8, arg: Arg, len: usize, datatype: &Datatype) -> Result<(), Error> {
    if !address.is_null() {
        Err(error!(Buffer, "{arg} is MPI_IN_PLACE, which is not allowed here"))
    } else if (0..LOWEST_ADDRESS).contains(&datatype.true_lower_bound()) {
        Err(error!(Buffer, "{arg} is a null pointer, but the message has {len} bytes"))
    } else {
        Ok(())
    }
}
