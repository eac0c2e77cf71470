//! The link of a build that has none.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use weft_settings::Settings;

use crate::link::{Batch, Events, Failure, Link, Meeting};
use crate::peer::Peer;
use crate::post::{Access, Region, Token};

pub enum Absent {}

impl Link for Absent {
    fn open(_: &Settings) -> Result<Self, Failure> {
        Err(Failure { reason: "this build has no RDMA".to_owned(), surprising: false })
    }

    fn connect(&mut self, _: Peer, _: Meeting, _: Instant, _: &mut impl Events) {
        match *self {}
    }

    fn handle_message(&mut self, _: Peer, _: &[u8], _: Instant, _: &mut impl Events) {
        match *self {}
    }

    fn close(&mut self, _: Peer, _: &mut impl Events) {
        match *self {}
    }

    fn send(&mut self, _: Peer, _: Batch) -> bool {
        match *self {}
    }

    fn send_copy(&mut self, _: Peer, _: &[u8]) -> bool {
        match *self {}
    }

    fn poll(&mut self, _: &mut impl Events) -> bool {
        match *self {}
    }

    fn service(&mut self, _: Instant, _: &mut impl Events) {
        match *self {}
    }

    fn control_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    fn data_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    fn prepare_sleep(&mut self) -> bool {
        match *self {}
    }

    fn eager_limit(&self, _: Peer) -> usize {
        match *self {}
    }

    unsafe fn expose(&mut self, _: Peer, _: *mut u8, _: usize, _: Access) -> Option<Region> {
        match *self {}
    }

    fn conceal(&mut self, _: Peer, _: &Region) {
        match *self {}
    }

    unsafe fn read(
        &mut self,
        _: Peer,
        _: &Region,
        _: usize,
        _: *mut u8,
        _: usize,
        _: Token,
    ) -> bool {
        match *self {}
    }

    unsafe fn write(
        &mut self,
        _: Peer,
        _: &Region,
        _: usize,
        _: *const u8,
        _: usize,
        _: Token,
    ) -> bool {
        match *self {}
    }
}
