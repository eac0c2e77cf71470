//! A socket between two leaders. Waiting on it makes progress.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use crate::process::Process;

/// Far more than a contact needs.
pub const MAX_MESSAGE: usize = 4096;

/// Never reads ahead and changes no flag, because the socket may be the user's.
pub struct Stream<'a> {
    pub process: &'a Process,
    pub socket: BorrowedFd<'a>,
}

impl Stream<'_> {
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        self.transfer(bytes.len(), None, |done| {
            rustix::net::send(self.socket, &bytes[done..], flags)
        })
    }

    pub fn receive(&self, bytes: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
        self.transfer(bytes.len(), deadline, |done| {
            Ok(rustix::net::recv(self.socket, &mut bytes[done..], RecvFlags::DONTWAIT)?.0)
        })
    }

    /// Sends `ours` to the other end, which makes the same call, and returns what it sent.
    pub fn exchange(&self, ours: &[u8]) -> io::Result<Vec<u8>> {
        const MAGIC: &[u8] = b"weft";
        self.send(&[MAGIC, &(ours.len() as u32).to_le_bytes(), ours].concat())?;
        let mut header = [[0; 4]; 2];
        self.receive(header.as_flattened_mut(), None)?;
        let len = u32::from_le_bytes(header[1]) as usize;
        if header[0] != MAGIC || len > MAX_MESSAGE {
            return Err(io::Error::other("the other end is not Weft"));
        }
        let mut theirs = vec![0; len];
        self.receive(&mut theirs, None).map(|()| theirs)
    }

    fn transfer(
        &self,
        len: usize,
        deadline: Option<Instant>,
        mut step: impl FnMut(usize) -> Result<usize, Errno>,
    ) -> io::Result<()> {
        let (mut done, _external) = (0, self.process.observer.external_wait());
        self.process.progress.wait_until(|| {
            while done < len {
                match step(done) {
                    Ok(0) => {
                        return Some(Err(io::Error::other(
                            "the other end has closed the connection",
                        )));
                    }
                    Ok(count) => done += count,
                    Err(Errno::AGAIN | Errno::INTR) => {
                        let late = deadline.is_some_and(|deadline| deadline <= Instant::now());
                        return late.then(|| Err(io::ErrorKind::TimedOut.into()));
                    }
                    Err(errno) => return Some(Err(errno.into())),
                }
            }
            Some(Ok(()))
        })
    }
}
