//! Collectives for making communicators, windows and file accesses, in which no rank holds
//! something for every other. They work within the local group.
//!
//! Records are routed as in Bruck's alltoall: in step `k`, a rank passes those whose distance to go
//! has bit `k` set to the rank `2^k` places after it. So each rank talks only to the peers of a
//! dissemination barrier, and no call returns before all ranks have entered it.

use std::collections::BTreeMap;

use weft_transport::fingerprint;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::exchange::Exchange;
use super::subcomm::Batch;
use super::values::{Plain, to_completion, zeroed};
use crate::datatype::Buffer;
use crate::{Error, Result, error};

/// Up to this many ranks, a table with a few words from each is small, and an allgather makes it in
/// half the steps that anything here takes.
const MAX_GATHERED: usize = 64;

/// The most bytes that travel with their length. The rest takes a second message.
const INLINE_BYTES: usize = 1016;

/// What ranks that belong together have in common.
pub type Key = [u64; 2];

/// Combines pairs of a least and a greatest value.
pub fn widen<T: Ord + Copy>(a: [T; 2], b: [T; 2]) -> [T; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// Precedes the bytes of a record.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct RecordHeader {
    key: Key,
    len: u64,
}

fn encode<T: Plain>(message: &mut Vec<u8>, key: Key, values: &[T]) {
    message.extend(RecordHeader { key, len: values.len() as u64 }.as_bytes());
    message.extend(values.as_bytes());
}

fn decode<T: Plain>(mut message: &[u8]) -> Result<Vec<(Key, Vec<T>)>> {
    let mut records = Vec::new();
    while !message.is_empty() {
        let (header, rest) = RecordHeader::read_from_prefix(message).map_err(|_| mismatch())?;
        let len = (header.len as usize).checked_mul(size_of::<T>());
        let bytes;
        (bytes, message) = len.and_then(|len| rest.split_at_checked(len)).ok_or_else(mismatch)?;
        let mut values = zeroed::<T>(header.len)?;
        values.as_mut_bytes().copy_from_slice(bytes);
        records.push((header.key, values));
    }
    Ok(records)
}

fn mismatch() -> Error {
    error!(NotSame, "the ranks are not making the same collective call")
}

impl Exchange<'_> {
    /// Whether to gather something from every rank is the cheapest way to learn anything of them.
    pub fn is_small(&self) -> bool {
        self.size() <= MAX_GATHERED
    }

    /// The powers of two below the size.
    fn distances(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (0..self.size().next_power_of_two().ilog2()).map(|step| 1 << step)
    }

    fn distance_to(&self, rank: usize) -> usize {
        (rank + self.size() - self.rank()) % self.size()
    }

    /// Sends each list to its rank. Returns the lists for this rank with their senders, in the order
    /// of those. There is at most one list for a rank.
    pub async fn alltoall_sparse<T: Plain>(
        &self,
        lists: impl IntoIterator<Item = (usize, Vec<T>)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let addressed = |(to, values)| ([to as u64, self.rank() as u64], values);
        let mut held: Vec<(Key, Vec<T>)> = lists.into_iter().map(addressed).collect();
        for distance in self.distances() {
            let mut message = Vec::new();
            let moves =
                |([to, _], _): &mut (Key, _)| self.distance_to(*to as usize) & distance != 0;
            held.extract_if(.., moves).for_each(|(key, values)| encode(&mut message, key, &values));
            let arrived = decode(&self.shift(message, distance).await?)?;
            if arrived.iter().any(|(key, _)| key.iter().any(|&rank| rank >= self.size() as u64)) {
                return Err(mismatch());
            }
            held.extend(arrived);
        }
        held.sort_unstable_by_key(|&([_, from], _)| from);
        Ok(held.into_iter().map(|([_, from], values)| (from as usize, values)).collect())
    }

    /// Combines the lists of the ranks that give the same key, and returns the result to each.
    ///
    /// The lists meet on their way to a rank that the key chooses. `merge` adds to a list those of
    /// the ranks that follow it cyclically, that rank applies `finish`, and the result goes back
    /// the same way. A rank handles about one key in each step.
    pub async fn allreduce_by_key<T: Plain, R: Plain>(
        &self,
        own: Option<(Key, Vec<T>)>,
        merge: impl Fn(&mut Vec<T>, Vec<T>),
        finish: impl Fn(Vec<T>) -> Vec<R>,
    ) -> Result<Option<Vec<R>>> {
        let own_key = own.as_ref().map(|(key, _)| *key);
        let root_of = |key: &Key| (fingerprint(&[key.as_bytes()]) % self.size() as u64) as usize;
        let mut held = BTreeMap::from_iter(own);
        // The keys that came in each step, and whether each was here already.
        let mut trail = Vec::new();
        for distance in self.distances() {
            let mut message = Vec::new();
            let moves = |key: &Key, _: &mut _| self.distance_to(root_of(key)) & distance != 0;
            held.extract_if(.., moves).for_each(|(key, values)| encode(&mut message, key, &values));
            let mut keys = Vec::new();
            for (key, mut values) in decode(&self.shift(message, distance).await?)? {
                let ours = held.remove(&key);
                keys.push((key, ours.is_some()));
                ours.into_iter().for_each(|ours| merge(&mut values, ours));
                held.insert(key, values);
            }
            trail.push(keys);
        }
        let mut results: BTreeMap<_, _> =
            held.into_iter().map(|(key, it)| (key, finish(it))).collect();
        for (distance, keys) in self.distances().rev().zip(trail.into_iter().rev()) {
            let mut message = Vec::new();
            for (key, is_kept) in keys {
                encode(&mut message, key, results.get(&key).ok_or_else(mismatch)?);
                if !is_kept {
                    results.remove(&key);
                }
            }
            results.extend(decode(&self.shift(message, self.size() - distance).await?)?);
        }
        own_key.map(|key| results.remove(&key).ok_or_else(mismatch)).transpose()
    }

    /// The lowest rank that gives the same key as this one, if it gives any.
    pub async fn first_with_key(&self, key: Option<u64>) -> Result<Option<usize>> {
        if self.is_small() {
            let own = [key.is_some().into(), key.unwrap_or(0)];
            let all = self.allgather_value::<Key>(own).await?;
            return Ok(key.and(all.iter().position(|&other| other == own)));
        }
        let own = key.map(|key| ([key, 0], vec![self.rank() as u64]));
        let lowest = |ours: &mut Vec<u64>, theirs| *ours = std::mem::take(ours).min(theirs);
        let first = self.allreduce_by_key(own, lowest, |it| it).await?;
        Ok(first.and_then(|first| Some(*first.first()? as usize)))
    }

    /// Like [`Self::allreduce_value`], in the fewest steps.
    pub async fn fold_values<T: Plain>(&self, value: T, combine: impl Fn(T, T) -> T) -> Result<T> {
        match self.is_small() {
            true => {
                Ok(self.allgather_value(value).await?.into_iter().reduce(combine).unwrap_or(value))
            }
            false => self.allreduce_value(value, combine).await,
        }
    }

    /// The sum of the values of the lower ranks, and that of all. Both saturate.
    pub async fn prefix_sum(&self, value: u64) -> Result<(u64, u64)> {
        if self.is_small() {
            let all = self.allgather_value(value).await?;
            let sum = |values: &[u64]| values.iter().copied().fold(0, u64::saturating_add);
            return Ok((sum(&all[..self.rank()]), sum(&all)));
        }
        let mut before = 0u64;
        for distance in self.distances() {
            let lower =
                self.shift(before.saturating_add(value).as_bytes().to_vec(), distance).await?;
            if distance <= self.rank() {
                before =
                    before.saturating_add(u64::read_from_bytes(&lower).map_err(|_| mismatch())?);
            }
        }
        Ok((before, self.allreduce_value(value, u64::saturating_add).await?))
    }

    /// Sends and receives messages whose lengths both ends know. It is no collective by itself: the
    /// two ends list the messages between them in the same order.
    ///
    /// # Safety
    /// The buffers are valid for their directions until the future is ready, and it is not dropped
    /// before that. Nothing else accesses those that are received into.
    pub async unsafe fn transfer(
        &self,
        sends: &[(usize, Buffer<'_>)],
        receives: &[(usize, Buffer<'_>)],
    ) -> Result<()> {
        let (comm, mut batch) = (self.local(), Batch::new());
        // SAFETY: the buffers outlive the requests, all of which are waited for here.
        unsafe {
            receives.iter().for_each(|&(from, buffer)| batch.push(comm.irecv(buffer, from)));
            sends.iter().for_each(|&(to, buffer)| batch.push(comm.isend(buffer, to)));
        }
        comm.wait_all(&mut batch).await;
        self.outcome()
    }

    /// Sends `message` to the rank `distance` places after this one, and returns that of the rank as
    /// far before it.
    async fn shift(&self, message: Vec<u8>, distance: usize) -> Result<Vec<u8>> {
        const LEN: usize = size_of::<u64>();
        let comm = self.local();
        let (to, from) = (comm.after(distance), comm.before(distance));
        let (start, rest) = message.split_at(message.len().min(INLINE_BYTES));
        let first = [(message.len() as u64).as_bytes(), start].concat();
        let mut theirs = vec![0; LEN + INLINE_BYTES];
        to_completion(async {
            let mut sends = Batch::new();
            // SAFETY: this future owns all the memory, and touches none before its request is done.
            unsafe {
                sends.push(comm.isend(Buffer::from_bytes(&first), to));
                if !rest.is_empty() {
                    sends.push(comm.isend(Buffer::from_bytes(rest), to));
                }
                comm.recv_at_most(Buffer::from_bytes_mut(&mut theirs), from).await;
            }
            let len = u64::read_from_bytes(&theirs[..LEN]).expect("it is that long");
            let mut whole = zeroed::<u8>(len);
            if let Ok(whole) = &mut whole {
                let (start, rest) = whole.split_at_mut((len as usize).min(INLINE_BYTES));
                start.copy_from_slice(&theirs[LEN..][..start.len()]);
                if !rest.is_empty() {
                    // SAFETY: this future owns `whole`, and returns it only after the receive.
                    unsafe { comm.recv(Buffer::from_bytes_mut(rest), from) }.await;
                }
            }
            comm.wait_all(&mut sends).await;
            self.outcome().and(whole)
        })
        .await
    }
}
