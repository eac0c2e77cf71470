//! Blocking point-to-point calls, and how a message is addressed.

use weft_core::p2p::{self, Mode};
use weft_core::{ErrorClass, error, process};

use crate::comm::member;
use crate::data::zeroed;
use crate::slice::{recv_buffer, send_buffer};
use crate::{Comm, Data, Result, Slice, SliceMut};

/// Where a message goes. It converts from a rank, and from an `Option` of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    /// This rank.
    Rank(usize),
    /// Nowhere, as beyond the edge of a grid. The send does nothing.
    Nobody,
}

/// Where a message may come from. It converts from a rank, and from an `Option` of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This rank.
    Rank(usize),
    /// Any rank.
    Any,
    /// Nowhere, as beyond the edge of a grid. The receive does nothing.
    Nobody,
}

/// The tag that a message must have to be received. It converts from a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// This one, which is not negative.
    Is(i32),
    /// Any tag.
    Any,
}

macro_rules! from_ranks {
    ($($end:ident),*) => {$(
        impl From<usize> for $end {
            fn from(rank: usize) -> Self {
                Self::Rank(rank)
            }
        }

        impl From<Option<usize>> for $end {
            fn from(rank: Option<usize>) -> Self {
                rank.map_or(Self::Nobody, Self::Rank)
            }
        }
    )*};
}

from_ranks!(Dest, Source);

impl From<i32> for Tag {
    fn from(tag: i32) -> Self {
        Self::Is(tag)
    }
}

/// What is known of a message that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The rank that sent it. `None` for [`Source::Nobody`].
    pub source: Option<usize>,
    /// Its tag, if it has a source.
    pub tag: i32,
    /// The number of its elements.
    pub len: usize,
}

impl Status {
    pub(crate) fn of<T: Data>(status: process::Status) -> Result<Self> {
        let process::Status { source, tag, bytes, .. } = status;
        let len = T::layout().0.count_in(bytes).ok_or_else(|| {
            let name = std::any::type_name::<T>();
            error!(Type, "the message has {bytes} bytes, which is no whole number of {name}")
        })?;
        Ok(Self { source: source.try_into().ok(), tag, len })
    }
}

#[inline]
fn checked(tag: i32) -> Result<i32> {
    if tag < 0 { Err(error!(Tag, "tag is {tag}, which is negative")) } else { Ok(tag) }
}

impl Comm<'_> {
    #[inline]
    pub(crate) fn to(&self, dest: Dest, tag: i32) -> Result<(p2p::Dest, i32)> {
        let dest = match dest {
            Dest::Rank(rank) => {
                p2p::Dest::Rank(member("dest", rank, self.size(), ErrorClass::Rank)?)
            }
            Dest::Nobody => p2p::Dest::Null,
        };
        Ok((dest, checked(tag)?))
    }

    #[inline]
    pub(crate) fn pattern(&self, source: Source, tag: Tag) -> Result<(p2p::Source, Option<i32>)> {
        let source = match source {
            Source::Rank(rank) => {
                p2p::Source::Rank(member("source", rank, self.size(), ErrorClass::Rank)?)
            }
            Source::Any => p2p::Source::Any,
            Source::Nobody => p2p::Source::Null,
        };
        Ok((source, if let Tag::Is(tag) = tag { Some(checked(tag)?) } else { None }))
    }

    /// Sends `values`. A long message may wait for its receive.
    #[inline]
    pub fn send<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        dest: impl Into<Dest>,
        tag: i32,
    ) -> Result<()> {
        let (dest, tag) = self.to(dest.into(), tag)?;
        // SAFETY: `values` is borrowed until the send has ended.
        unsafe { p2p::send(&self.core, send_buffer(values), dest, tag, Mode::Standard) }
    }

    /// Receives into the start of `buffer`. A longer message is an error.
    #[inline]
    pub fn receive<T: Data>(
        &self,
        buffer: &mut (impl SliceMut<T> + ?Sized),
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (source, tag) = self.pattern(source.into(), tag.into())?;
        // SAFETY: `buffer` is borrowed until the receive has ended, and takes any bytes.
        Status::of::<T>(
            unsafe { p2p::recv(&self.core, recv_buffer(buffer), source, tag) }.into_result()?,
        )
    }

    /// Receives a message of any length.
    ///
    /// ```
    /// # weft::run(|world| {
    /// world.send(&[1.5, 2.5], world.rank(), 7)?;
    /// let (values, status) = world.receive_vec::<f64>(weft::Source::Any, weft::Tag::Any)?;
    /// assert_eq!((values, status.tag), (vec![1.5, 2.5], 7));
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn receive_vec<T: Data>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let (source, tag) = self.pattern(source.into(), tag.into())?;
        let message = p2p::mprobe(&self.core, source, tag)?;
        // A message that is no whole number of elements is still taken, so that its sender goes on.
        let mut values = zeroed(message.status().bytes.div_ceil(T::layout().0.size().max(1)));
        // SAFETY: `values` outlives the receive, and takes any bytes.
        let completion =
            unsafe { p2p::mrecv(self.core.process(), recv_buffer(&mut values), message) };
        Ok((values, Status::of::<T>(completion.into_result()?)?))
    }

    /// Sends and receives at once, with one tag, so that a ring of such calls cannot deadlock.
    pub fn send_receive<T: Data, U: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        dest: impl Into<Dest>,
        buffer: &mut (impl SliceMut<U> + ?Sized),
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        let (dest, tag) = self.to(dest.into(), tag)?;
        let (source, wanted) = self.pattern(source.into(), tag.into())?;
        let (sent, received) =
            ((send_buffer(values), dest, tag), (recv_buffer(buffer), source, wanted));
        // SAFETY: both slices are borrowed until both transfers have ended.
        Status::of::<U>(unsafe { p2p::sendrecv(&self.core, sent, received) }.into_result()?)
    }

    /// Describes a message of `T` that has come, if one has, and leaves it to be received.
    pub fn probe<T: Data>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Status>> {
        let (source, tag) = self.pattern(source.into(), tag.into())?;
        p2p::iprobe(&self.core, source, tag)?.map(Status::of::<T>).transpose()
    }
}
