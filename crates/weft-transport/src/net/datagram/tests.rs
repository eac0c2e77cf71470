use std::time::{Duration, Instant};

use proptest::prelude::*;
use zerocopy::IntoBytes;

use super::wire::Header;
use super::*;
use crate::link::Pool;
use crate::net::address::{Address, Contact};
use crate::net::record::{FRAME_BYTES, take_record};
use crate::net::sequence::Sequencer;
use crate::peer::{Peer, ProcessName};
use crate::post::Post;

type Packet = (Header, Vec<u8>);

#[derive(Default)]
struct End {
    frames: Sequencer,
    sender: Sender,
    receiver: Receiver,
    wants_ack: bool,
    delivered: Vec<Vec<u8>>,
    pool: Pool,
}

impl End {
    fn push(&mut self, frame: &[u8]) {
        self.frames.push(&mut self.pool, 0, frame.len(), |it| it.copy_from_slice(frame)).unwrap();
    }

    fn flush(&mut self, room: usize) -> Vec<Packet> {
        let mut sent = Vec::new();
        let ends = (&mut self.frames, &mut self.receiver);
        let _ = self.sender.flush(ends, &mut self.wants_ack, room, |header, payload| {
            assert!(payload.len() <= room);
            sent.push((header, payload.to_vec()));
            Post::Done
        });
        sent
    }

    fn take(&mut self, (header, payload): &Packet) {
        let acknowledged = self.frames.acknowledged();
        self.frames.handle_ack(&mut self.pool, header.ack.get()).unwrap();
        let datagram = Datagram { header, contact: &[], payload };
        let records = self.receiver.handle(datagram, &mut self.frames);
        let mut records = &*records;
        while let Some((header, body)) = take_record(&mut records) {
            if self.frames.handle_frame(header.sequence.get(), body.len()).unwrap() {
                self.delivered.push(body.to_vec());
            }
        }
        assert!(records.is_empty());
        if self.frames.acknowledged() != acknowledged {
            self.sender.handle_progress(&self.frames);
        }
        if self.sender.handle_gap(header) {
            self.resend();
        }
    }

    fn resend(&mut self) {
        self.frames.rewind(&mut self.pool);
        self.wants_ack = true;
    }
}

fn frames(lengths: &[usize]) -> Vec<Vec<u8>> {
    let frame = |(number, &len)| (0..len).map(|index: usize| (index * 3 + number) as u8).collect();
    lengths.iter().enumerate().map(frame).collect()
}

#[test]
fn a_stream_needs_no_timer_even_after_a_loss() {
    let (mut a, mut b, sent) = (End::default(), End::default(), frames(&[FRAME_BYTES; 100]));
    sent.iter().for_each(|frame| a.push(frame));
    let (mut datagrams, mut acks) = (0, 0);
    while b.delivered.len() < sent.len() {
        let burst = a.flush(4000);
        assert!(!burst.is_empty(), "it waits after {} frames", b.delivered.len());
        for packet in burst {
            datagrams += 1;
            if datagrams != 50 {
                b.take(&packet);
            }
        }
        let answers = b.flush(4000);
        acks += answers.len();
        answers.iter().for_each(|packet| a.take(packet));
    }
    assert_eq!(b.delivered, sent);
    assert!(datagrams < 300 + 70 && acks < 25, "{datagrams} datagrams, {acks} acknowledgements");
}

#[test]
fn a_conversation_sends_nothing_but_its_frames() {
    let mut ends = [End::default(), End::default()];
    for turn in 0..1000 {
        ends[turn % 2].push(b"word");
        let [packet] = &ends[turn % 2].flush(1000)[..] else { panic!("not one datagram") };
        ends[1 - turn % 2].take(packet);
        assert!(ends[1 - turn % 2].flush(1000).is_empty());
    }
}

#[test]
fn silence_is_reported_after_a_second_and_a_half() {
    let (mut end, start) = (End::default(), Instant::now());
    end.push(b"word");
    let at = |millis| Some((millis, end.sender.handle_time(start + millis, &end.frames)?));
    let timeouts = (0..30).map(|tenths| Duration::from_millis(100 * tenths)).filter_map(at);
    let timeouts: Vec<_> = timeouts.map(|(at, timeout)| (at.as_millis(), timeout)).collect();
    use Timeout::*;
    let expected = [(100, First), (300, Repeated), (700, Repeated), (1500, Unanswered)];
    assert_eq!(timeouts[..4], expected);
}

proptest! {
    /// Each step moves one datagram, and its number says from where and what becomes of it.
    #[test]
    fn frames_arrive_once_and_in_order_whatever_becomes_of_datagrams(
        lengths in prop::collection::vec(prop_oneof![0..100usize, 0..=FRAME_BYTES], 1..40),
        steps in prop::collection::vec((0..8usize, 0..10u8, 64..4096usize), 0..400),
    ) {
        let (mut ends, sent) = ([End::default(), End::default()], frames(&lengths));
        sent.iter().for_each(|frame| ends.iter_mut().for_each(|end| end.push(frame)));
        let (mut in_flight, mut now) = (Vec::<(usize, Packet)>::new(), Instant::now());
        let calm = std::iter::repeat_n((0, 9, 1000), 20_000);
        for (place, fate, room) in steps.into_iter().chain(calm) {
            for (side, end) in ends.iter_mut().enumerate() {
                if in_flight.is_empty() && end.sender.handle_time(now, &end.frames).is_some() {
                    end.resend();
                }
                in_flight.extend(end.flush(room).into_iter().map(|packet| (1 - side, packet)));
            }
            if ends.iter().all(|end| end.frames.is_drained()) {
                break;
            } else if in_flight.is_empty() {
                now += Duration::from_secs(1);
                continue;
            }
            let (to, packet) = in_flight.remove(place.min(in_flight.len() - 1));
            if fate != 0 {
                ends[to].take(&packet);
            }
            if fate == 1 {
                in_flight.push((to, packet));
            }
        }
        prop_assert!(ends.iter().all(|end| end.frames.is_drained() && end.delivered == sent));
    }
}

#[test]
fn only_the_job_is_admitted_and_no_secret_is_on_the_wire() {
    let contact = |rank: u8| Contact {
        name: ProcessName { job: 7, rank: rank.into() },
        secret: [rank + 1; 32],
        address: Address { host: format!("node{rank}"), datagrams: vec![1], ..Address::default() },
    };
    let [ours, theirs] = [0, 1].map(|rank| Credentials::new(&contact(rank), 2));
    let datagram = |proof, from: u32| {
        let contact = [&ours.masked_secret(&contact(1).secret)[..], &ours.address].concat();
        let contact_len = (contact.len() as u16).into();
        let header = Header { proof, from: from.into(), contact_len, ..Header::default() };
        [header.as_bytes(), &contact, b"payload"].concat()
    };
    let proof = proof_for(&contact(1).secret);
    let good = datagram(proof, 0);
    let (peer, admitted) = theirs.admit(&good).unwrap();
    let learnt = theirs.contact_in(peer, admitted.contact).unwrap();
    assert_eq!((peer, admitted.payload), (Peer(0), &b"payload"[..]));
    assert_eq!((learnt.secret, learnt.address), (contact(0).secret, contact(0).address));
    assert!(good.windows(8).all(|bytes| bytes != [1; 8] && bytes != [2; 8]));

    let bad = [datagram(proof_for(&contact(0).secret), 0), datagram(proof, 1), datagram(proof, 2)];
    assert!(bad.iter().all(|bytes| theirs.admit(bytes).is_none()));
    assert!((0..good.len() - 7).all(|len| theirs.admit(&good[..len]).is_none()));
}
