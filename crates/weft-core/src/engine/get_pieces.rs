//! The Get protocol in pieces, for memory that is registered for this one message.
//!
//! Both ends register the pieces in rounds and at the same time, and each round is read while the
//! next is registered. If the RTS has no key, the receiver asks for the keys to the pieces, and
//! releases each round once it is read. After any failure it waits for what is outstanding, and then
//! sends CTS.

use std::ops::Range;
use std::task::Poll;

use weft_transport::{Access, Advice, Peer, Pieces, RemoteKey, Token, Transport};

use super::request::{Request, SendPiece, Stage, Work};
use super::state::{Deferred, PieceRead, ReadStage, State};
use super::wire::{Control, Key, KeyRequest, Release};

/// A token's bits from here hold the number of its piece, plus one.
const PIECE_SHIFT: u32 = 28;

/// The request of a transfer, and the piece if it is one.
pub fn split_token(Token(token): Token) -> (Request, Option<usize>) {
    let piece = ((token >> PIECE_SHIFT) as usize).checked_sub(1);
    (Request::from_index(token & ((1 << PIECE_SHIFT) - 1)), piece)
}

/// The sender's side.
impl State {
    pub fn handle_key_request(&mut self, from: Peer, request: KeyRequest) -> Option<()> {
        let KeyRequest { send, receive, len } = request;
        let sending = self.send_to(from, send).filter(|it| matches!(it.stage, Stage::Waiting))?;
        let (memory, pieces) = (sending.payload.contiguous()?, sending.advice?.pieces?);
        let len = usize::try_from(len).ok().filter(|&len| len <= memory.len())?;
        sending.pieces.is_empty().then_some(())?;
        sending
            .pieces
            .extend(pieces.cut(len).map(|it| SendPiece::Asked(receive, memory.slice(it))));
        self.deferred.push_back(Deferred::RegisterPieces(send));
        Some(())
    }

    pub fn handle_release(&mut self, from: Peer, Release { send, count }: Release) -> Option<()> {
        for piece in self.send_to(from, send)?.pieces.get_mut(..count as usize)? {
            if let SendPiece::Registered(rkey) = *piece {
                *piece = SendPiece::Released(rkey);
            }
        }
        self.deferred.push_back(Deferred::RegisterPieces(send));
        Some(())
    }

    /// Takes each piece of a send as far as it can go. Pending while any is being registered.
    pub fn register_pieces(&mut self, transport: &mut impl Transport, send: Request) -> Poll<()> {
        let Work::Send(sending) = &mut self.requests[send].work else { return Poll::Ready(()) };
        let (peer, mut pieces) = (sending.to, std::mem::take(&mut sending.pieces));
        for (number, piece) in (0..).zip(&mut pieces) {
            let mut answer = |receive, rkey: Option<RemoteKey>| {
                let rkey = rkey.unwrap_or_default();
                self.tell(peer, Control::Key(Key { receive, piece: number, rkey }));
            };
            if let SendPiece::Asked(receive, memory) = *piece {
                // SAFETY: the payload is lent to the send, and `finish_send` deregisters it first.
                *piece = match unsafe { transport.register(peer, memory, Access::ReadOnce) } {
                    Some(rkey) => SendPiece::Registering(receive, rkey),
                    None => {
                        answer(receive, None);
                        SendPiece::Ended
                    }
                };
            }
            if let SendPiece::Registering(receive, mut rkey) = *piece
                && let Poll::Ready(is_usable) = transport.poll_key(peer, &mut rkey)
            {
                answer(receive, is_usable.then_some(rkey));
                *piece =
                    if is_usable { SendPiece::Registered(rkey) } else { SendPiece::Released(rkey) };
            }
            if let SendPiece::Released(rkey) = *piece {
                transport.deregister(peer, &rkey);
                *piece = SendPiece::Ended;
            }
        }
        let is_pending = pieces.iter().any(|piece| matches!(piece, SendPiece::Registering(..)));
        self.sending(send).pieces = pieces;
        if is_pending { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// The receiver's side.
impl State {
    pub fn start_pieces(
        &mut self,
        transport: &mut impl Transport,
        receive: Request,
        pieces: Pieces,
        advice: Advice,
    ) {
        let rendezvous = *self.rendezvous(receive);
        let (from, send) = (rendezvous.from, rendezvous.send);
        let memory = self.receiving(receive).payload.contiguous().expect("it is read in place");
        if rendezvous.rkey.is_none() {
            let len = rendezvous.end as u64;
            self.tell(from, Control::KeyRequest(KeyRequest { send, receive, len }));
        }
        let start = |range: Range<usize>| {
            let ready = |rkey| ReadStage::Ready(rkey, range.start);
            let stage = rendezvous.rkey.map_or(ReadStage::AwaitingKey, ready);
            // The transport caches a reused buffer by itself.
            let needs_region = !advice.is_reused;
            PieceRead { into: memory.slice(range), needs_region, local: None, stage }
        };
        let reads = pieces.cut(rendezvous.end).map(start).collect();
        self.piece_reads.insert(receive, reads);
        self.read_pieces(transport, receive);
    }

    pub fn handle_key(&mut self, from: Peer, Key { receive, piece, rkey }: Key) -> Option<()> {
        let stage = self.piece_reads.get(&receive)?.get(piece as usize)?.stage;
        let is_valid =
            matches!(stage, ReadStage::AwaitingKey) && self.rendezvous(receive).from == from;
        let stage = if rkey.len == 0 { ReadStage::Failed } else { ReadStage::Ready(rkey, 0) };
        is_valid.then(|| self.set_piece(receive, piece as usize, stage))
    }

    pub fn end_piece(&mut self, receive: Request, piece: usize, succeeded: bool) {
        self.set_piece(
            receive,
            piece,
            if succeeded { ReadStage::Arrived } else { ReadStage::Failed },
        );
    }

    fn set_piece(&mut self, receive: Request, piece: usize, stage: ReadStage) {
        self.piece_reads.get_mut(&receive).expect("the piece is outstanding")[piece].stage = stage;
        self.deferred.push_back(Deferred::ReadPieces(receive));
    }

    /// Takes each piece of a receive as far as it can go, and ends the Get once all have ended.
    pub fn read_pieces(&mut self, transport: &mut impl Transport, receive: Request) {
        let Some(mut reads) = self.piece_reads.remove(&receive) else { return };
        let rendezvous = *self.rendezvous(receive);
        let (from, send) = (rendezvous.from, rendezvous.send);
        // A key that came during the next round's registration would have to wait for its end.
        let width = rendezvous.pieces.map_or(1, Pieces::width);
        let keyless = reads.iter().position(|it| matches!(it.stage, ReadStage::AwaitingKey));
        let due = keyless.map_or(reads.len(), |first| (first / width + 1) * width);
        for (number, read) in (1u32..).zip(&mut reads) {
            let is_due = number as usize <= due || !matches!(read.stage, ReadStage::AwaitingKey);
            if is_due && std::mem::take(&mut read.needs_region) && !read.stage.has_ended() {
                // SAFETY: the payload is lent to the receive, which ends only once the loop below
                // has deregistered every piece.
                read.local = unsafe { transport.register(from, read.into, Access::Destination) };
            }
            if let ReadStage::Ready(rkey, offset) = read.stage {
                let token = Token(receive.index() | number << PIECE_SHIFT);
                // SAFETY: the payload is lent to the receive, which stays pending until every
                // piece's token is reported.
                let has_started = unsafe { transport.read(from, &rkey, offset, read.into, token) };
                read.stage = if has_started { ReadStage::Reading } else { ReadStage::Failed };
            }
        }
        // Whole rounds are released. No deregistration may delay the start of a read.
        let unended = reads.iter().position(|read| !read.stage.has_ended());
        let (is_over, count) =
            (unended.is_none(), unended.map_or(reads.len(), |it| it / width * width));
        let mut is_news = false;
        for read in &mut reads[..count] {
            if let Some(local) = read.local.take_if(|_| keyless.is_none()) {
                transport.deregister(from, &local);
            }
            if let ReadStage::Arrived = read.stage {
                (read.stage, is_news) = (ReadStage::Released, true);
            }
        }
        if is_news && rendezvous.rkey.is_none() && !is_over {
            self.tell(from, Control::Release(Release { send, count: count as u32 }));
        }
        if is_over {
            self.end_get(receive, reads.iter().all(|it| matches!(it.stage, ReadStage::Released)));
        } else {
            self.piece_reads.insert(receive, reads);
        }
    }
}
