//! A queue of sends from which any one can be taken out in constant time.

use std::collections::VecDeque;

use super::request::{Position, Request};

/// A send that is taken out leaves [`Request::SENT`] in its place, except at either end.
#[derive(Default)]
pub struct SendQueue {
    sends: VecDeque<Request>,
    first: u32,
}

impl SendQueue {
    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
    }

    pub fn front(&self) -> Option<Request> {
        self.sends.front().copied()
    }

    pub fn push_back(&mut self, send: Request) -> Position {
        self.sends.push_back(send);
        Position(self.first.wrapping_add(self.sends.len() as u32 - 1))
    }

    pub fn push_front(&mut self, send: Request) -> Position {
        self.sends.push_front(send);
        self.first = self.first.wrapping_sub(1);
        Position(self.first)
    }

    pub fn pop_front(&mut self) -> Option<Request> {
        let send = self.sends.pop_front()?;
        self.first = self.first.wrapping_add(1);
        while self.front() == Some(Request::SENT) {
            self.sends.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        Some(send)
    }

    pub fn remove(&mut self, position: Position) {
        match position.0.wrapping_sub(self.first) {
            0 => _ = self.pop_front(),
            index => self.sends[index as usize] = Request::SENT,
        }
        while self.sends.back() == Some(&Request::SENT) {
            self.sends.pop_back();
        }
    }
}
