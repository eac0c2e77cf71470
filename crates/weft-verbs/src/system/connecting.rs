//! Takes a queue pair through its states, on InfiniBand and RoCE.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::objects::RawQueuePair;
use crate::error::{Error, Result};
use crate::seam::{Event, PathAttributes};
use crate::sys::ibv::*;

/// With 7, the largest count, rxe never gives up.
pub const RETRIES: u8 = 6;
/// A shared receive queue may run dry, so a sender waits 0.64 ms and tries again, without limit.
const RNR_TIMER: u8 = 12;
pub const RNR_RETRY_FOR_EVER: u8 = 7;

/// Finding a MAC address can time out merely because many ranks ask at once.
const RESOLVE_TRIES: usize = 3;
/// A neighbour that is there answers well within this. One that is not takes seconds.
const RESOLVE_PATIENCE: Duration = Duration::from_millis(10);

/// Connects queue pairs without holding up the caller for long.
pub struct Connector {
    ibv: &'static Ibv,
    report: mpsc::Sender<Event>,
    late_outcomes: mpsc::Receiver<Event>,
}

impl Connector {
    pub fn new(ibv: &'static Ibv) -> Self {
        let (report, late_outcomes) = mpsc::channel();
        Self { ibv, report, late_outcomes }
    }

    /// See [`Device::connect`](crate::Device::connect).
    pub fn connect(
        &self,
        pair: Arc<RawQueuePair>,
        number: u32,
        route: PathAttributes,
    ) -> Result<()> {
        let (ibv, report) = (self.ibv, self.report.clone());
        if route.grh.is_none() {
            return make_ready(ibv, &pair, &route);
        }
        // With no room in the channel, an outcome is either taken or handed back.
        let (answer, outcome) = mpsc::sync_channel(0);
        in_background("weft-resolve", move || {
            if let Err(mpsc::SendError(late)) = answer.send(make_ready(ibv, &pair, &route)) {
                let _ = report.send(match late {
                    Ok(()) => Event::Connected(number),
                    Err(error) => Event::ConnectionFailed(number, error),
                });
            }
        })?;
        let later = Error { verb: "ibv_modify_qp to RTR", errno: libc::EINPROGRESS };
        outcome.recv_timeout(RESOLVE_PATIENCE).unwrap_or(Err(later))
    }

    pub fn next_event(&self) -> Option<Event> {
        self.late_outcomes.try_recv().ok()
    }
}

/// Runs a call that may block for seconds on a thread of its own.
pub fn in_background(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let builder = std::thread::Builder::new().name(name.to_owned());
    let thread = weft_limits::with_signals_blocked(|| builder.spawn(work));
    thread.map(drop).map_err(|error| Error {
        verb: "pthread_create",
        errno: error.raw_os_error().unwrap_or(libc::EAGAIN),
    })
}

pub fn modify(
    ibv: &Ibv,
    verb: &'static str,
    pair: &RawQueuePair,
    mut to: ibv_qp_attr,
    mask: i32,
) -> Result<()> {
    // SAFETY: the queue pair is alive.
    Error::check(verb, unsafe { (ibv.ibv_modify_qp)(pair.raw, &mut to, IBV_QP_STATE | mask) })
}

/// Makes a bound queue pair ready to receive, and then to send.
pub fn make_ready(ibv: &Ibv, pair: &RawQueuePair, route: &PathAttributes) -> Result<()> {
    let grh = route.grh.map(|(sgid_index, gid)| ibv_global_route {
        dgid: [(gid.to_bits() >> 64) as u64, gid.to_bits() as u64].map(u64::to_be),
        flow_label: 0,
        sgid_index,
        hop_limit: u8::MAX,
        traffic_class: route.traffic_class,
    });
    let ready_to_receive = ibv_qp_attr {
        qp_state: IBV_QPS_RTR,
        ah_attr: ibv_ah_attr {
            grh: grh.unwrap_or_default(),
            is_global: grh.is_some().into(),
            dlid: route.remote_lid,
            sl: route.service_level,
            port_num: route.port,
            ..Default::default()
        },
        path_mtu: (route.mtu / 128).trailing_zeros(),
        dest_qp_num: route.remote_number,
        rq_psn: route.receive_psn,
        max_dest_rd_atomic: route.depths.incoming,
        min_rnr_timer: RNR_TIMER,
        ..Default::default()
    };
    let mask = IBV_QP_AV
        | IBV_QP_PATH_MTU
        | IBV_QP_DEST_QPN
        | IBV_QP_RQ_PSN
        | IBV_QP_MAX_DEST_RD_ATOMIC
        | IBV_QP_MIN_RNR_TIMER;
    let resolve = || modify(ibv, "ibv_modify_qp to RTR", pair, ready_to_receive, mask);
    let is_final =
        |outcome: &Result<()>| !outcome.is_err_and(|error| error.errno == libc::ETIMEDOUT);
    (1..RESOLVE_TRIES).map(|_| resolve()).find(is_final).unwrap_or_else(resolve)?;

    let ready_to_send = ibv_qp_attr {
        qp_state: IBV_QPS_RTS,
        sq_psn: route.send_psn,
        timeout: route.ack_timeout,
        retry_cnt: RETRIES,
        rnr_retry: RNR_RETRY_FOR_EVER,
        max_rd_atomic: route.depths.outgoing,
        ..Default::default()
    };
    let mask = IBV_QP_SQ_PSN
        | IBV_QP_TIMEOUT
        | IBV_QP_RETRY_CNT
        | IBV_QP_RNR_RETRY
        | IBV_QP_MAX_QP_RD_ATOMIC;
    modify(ibv, "ibv_modify_qp to RTS", pair, ready_to_send, mask)
}
