//! How each end of a new connection proves that it knows the listener's secret. No I/O.
//!
//! ```text
//! client -> Hello      both names, a nonce
//!        <- Challenge  a nonce, and the listener's proof
//!        -> Proof      the client's proof, and its own address
//!        <- Reply      whether this connection is the one to use
//! ```
//!
//! Both proofs cover both names and both nonces, so neither can be replayed or reflected. What
//! follows the handshake is neither encrypted nor signed.

use hmac::{Hmac, Mac};
use sha2::Sha256;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::{ADDRESS_BYTES, Address, Contact};
use crate::peer::ProcessName;

/// Its last byte is the version of everything on the wire.
const MAGIC: [u8; 8] = *b"weftnet\x02";

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Hello {
    magic: [u8; 8],
    client: [U64; 2],
    listener: [U64; 2],
    nonce: [u8; 32],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Challenge {
    nonce: [u8; 32],
    mac: [u8; 32],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Proof {
    claim: Claim,
    mac: [u8; 32],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Claim {
    generation: U32,
    is_needed: u8,
    masked_secret: [u8; 32],
    address: [u8; ADDRESS_BYTES],
}

/// What a client asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The number that the connection would have.
    pub generation: u32,
    /// False for a promotion, which the listener may refuse for lack of room.
    pub is_needed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Verdict {
    /// The listener prefers another connection between the two.
    Superseded,
    Accepted,
    NoRoom,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Reply {
    pub verdict: u8,
    /// The newest connection between the two that the listener knows of.
    pub generation: U32,
}

fn wire_name(name: ProcessName) -> [U64; 2] {
    [name.job.into(), name.rank.into()]
}

/// A MAC under `secret`. No two uses share a `purpose`.
pub fn keyed(secret: &[u8; 32], purpose: u8) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret).expect("HMAC takes a key of any length").chain_update([purpose])
}

/// Hides or reveals `bytes`. The MAC is the pad, and must hide nothing else.
pub fn mask(pad: Hmac<Sha256>, bytes: [u8; 32]) -> [u8; 32] {
    let pad = pad.finalize().into_bytes();
    std::array::from_fn(|index| bytes[index] ^ pad[index])
}

impl Hello {
    pub fn new(client: ProcessName, listener: ProcessName, nonce: [u8; 32]) -> Self {
        Self { magic: MAGIC, client: wire_name(client), listener: wire_name(listener), nonce }
    }

    /// The listener's answer, if the hello is meant for it.
    pub fn challenge(&self, me: &Contact, nonce: [u8; 32]) -> Option<Challenge> {
        let is_for_me = self.magic == MAGIC && self.listener == wire_name(me.name);
        (is_for_me && self.client != self.listener).then(|| {
            let mac = self.mac(&me.secret, b'L', &nonce).finalize().into_bytes().into();
            Challenge { nonce, mac }
        })
    }

    /// The client's answer, if the challenge came from the holder of `secret`.
    pub fn prove(
        &self,
        challenge: &Challenge,
        secret: &[u8; 32],
        me: &Contact,
        request: Request,
    ) -> Option<Proof> {
        self.mac(secret, b'L', &challenge.nonce).verify_slice(&challenge.mac).ok()?;
        let mut claim = Claim {
            generation: request.generation.into(),
            is_needed: request.is_needed.into(),
            masked_secret: self.mask(secret, challenge, me.secret),
            address: [0; ADDRESS_BYTES],
        };
        let address = me.address.encode();
        claim.address[..address.len()].copy_from_slice(&address);
        let mac = self.mac(secret, b'D', &challenge.nonce).chain_update(claim.as_bytes());
        Some(Proof { claim, mac: mac.finalize().into_bytes().into() })
    }

    /// The client, and what it asks for, if it holds `secret`.
    pub fn verify(
        &self,
        challenge: &Challenge,
        proof: &Proof,
        secret: &[u8; 32],
    ) -> Option<(Contact, Request)> {
        let mac = self.mac(secret, b'D', &challenge.nonce).chain_update(proof.claim.as_bytes());
        mac.verify_slice(&proof.mac).ok()?;
        let contact = Contact {
            name: ProcessName { job: self.client[0].get(), rank: self.client[1].get() },
            secret: self.mask(secret, challenge, proof.claim.masked_secret),
            address: Address::decode(&proof.claim.address)?,
        };
        let Claim { generation, is_needed, .. } = proof.claim;
        Some((contact, Request { generation: generation.get(), is_needed: is_needed != 0 }))
    }

    fn mac(&self, secret: &[u8; 32], purpose: u8, listener_nonce: &[u8; 32]) -> Hmac<Sha256> {
        keyed(secret, purpose).chain_update(self.as_bytes()).chain_update(listener_nonce)
    }

    /// Hides or reveals the client's own secret with a pad that is used once.
    fn mask(&self, secret: &[u8; 32], challenge: &Challenge, bytes: [u8; 32]) -> [u8; 32] {
        mask(self.mac(secret, b'M', &challenge.nonce), bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: Request = Request { generation: 3, is_needed: true };

    fn contact(rank: u8) -> Contact {
        let address = Address { host: "node".into(), port_v4: 1, ..Address::default() };
        Contact { name: ProcessName { job: 7, rank: rank.into() }, secret: [rank; 32], address }
    }

    fn exchange(client: &Contact, listener: &Contact) -> (Hello, Challenge, Proof) {
        let hello = Hello::new(client.name, listener.name, [10; 32]);
        let challenge = hello.challenge(listener, [11; 32]).unwrap();
        let proof = hello.prove(&challenge, &listener.secret, client, REQUEST).unwrap();
        (hello, challenge, proof)
    }

    #[test]
    fn the_listener_learns_the_client_and_no_secret_is_on_the_wire() {
        let (client, listener) = (contact(1), contact(2));
        let (hello, challenge, proof) = exchange(&client, &listener);
        let (learnt, request) = hello.verify(&challenge, &proof, &listener.secret).unwrap();
        assert_eq!((learnt.name, learnt.secret, request), (client.name, client.secret, REQUEST));
        assert_eq!(learnt.address, client.address);
        let wire = [hello.as_bytes(), challenge.as_bytes(), proof.as_bytes()].concat();
        assert!(wire.windows(32).all(|bytes| bytes != client.secret && bytes != listener.secret));
    }

    #[test]
    fn each_end_notices_a_wrong_secret_or_name() {
        let (client, listener) = (contact(1), contact(2));
        let (hello, challenge, proof) = exchange(&client, &listener);
        assert!(hello.challenge(&contact(3), [11; 32]).is_none());
        assert!(hello.prove(&challenge, &[9; 32], &client, REQUEST).is_none());
        assert!(hello.verify(&challenge, &proof, &[9; 32]).is_none());
    }

    #[test]
    fn a_proof_cannot_be_altered_or_used_twice() {
        let listener = contact(2);
        let (hello, challenge, mut proof) = exchange(&contact(1), &listener);
        let fresh = hello.challenge(&listener, [12; 32]).unwrap();
        assert!(hello.verify(&fresh, &proof, &listener.secret).is_none());
        proof.claim.generation += 1;
        assert!(hello.verify(&challenge, &proof, &listener.secret).is_none());
    }
}
