//! Follows each of the program's requests from its start to its end.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use weft_core::Result;
use weft_core::process::{Request, Witness};

use crate::buffers::{Loan, Uses};
use crate::hold::Hold;
use crate::p2p::Announced;
use crate::site::{SiteId, here};
use crate::{lock, process, serial, window};

/// The site of each request that has a handle, and whether it is active.
static LIVE: Mutex<BTreeMap<u64, (SiteId, bool)>> = Mutex::new(BTreeMap::new());

/// A loan that either a request or a window's synchronisation may end.
pub type SharedLoan = Arc<Mutex<Option<Loan>>>;

pub struct Followed {
    number: u64,
    site: SiteId,
    uses: Uses,
    message: Option<Announced>,
    /// False until the ranks of a collective call have been found to agree.
    pub is_agreed: Arc<AtomicBool>,
    loan: SharedLoan,
    /// The engine is never locked under this.
    hold: Mutex<Option<Arc<Hold>>>,
}

impl Followed {
    pub fn new(site: SiteId, uses: Uses, message: Option<Announced>) -> Self {
        let (number, is_agreed) = (serial(), Arc::new(AtomicBool::new(true)));
        lock(&LIVE).insert(number, (site, false));
        Self {
            number,
            site,
            uses,
            message,
            is_agreed,
            loan: Arc::default(),
            hold: Mutex::default(),
        }
    }

    fn set_active(&self, is_active: bool) {
        lock(&LIVE).insert(self.number, (self.site, is_active));
    }

    /// `start` starts the operation.
    pub fn begin<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the program keeps the buffers of a request valid until it learns of its end.
        let loan = unsafe { self.uses.guard(false) };
        let (started, hold) = match &self.message {
            Some(message) => message.send(start)?,
            None => (start()?, None),
        };
        (*lock(&self.loan), *lock(&self.hold)) = (Some(loan), hold);
        self.set_active(true);
        Ok(started)
    }

    /// The request that the program gets in place of `inner`.
    pub fn wrap(self, inner: Request) -> Request {
        process().requests.add_witness(inner, Arc::new(self))
    }

    /// For a request that is not persistent.
    pub fn run(self, start: impl FnOnce() -> Result<Request>) -> Result<Request> {
        self.begin(start).map(|inner| self.wrap(inner))
    }
}

impl Witness for Followed {
    fn holds_back(&self) -> bool {
        !self.is_agreed.load(Relaxed) || lock(&self.hold).as_ref().is_some_and(|it| it.holds_back())
    }

    fn start(&self, start: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // To start an active request only fails.
        let is_active = lock(&self.loan).is_some();
        if is_active { start() } else { self.begin(start) }
    }

    fn cancel(&self) {
        self.message.iter().for_each(Announced::distrust);
        lock(&self.hold).iter().for_each(|hold| hold.release());
    }

    fn end(&self) {
        let loan = lock(&self.loan).take();
        loan.into_iter().for_each(Loan::end);
        self.set_active(false);
    }
}

impl Drop for Followed {
    fn drop(&mut self) {
        lock(&LIVE).remove(&self.number);
    }
}

/// For any request that the current call has made, other than a generalized one. Gives the one to
/// hand to the program.
pub fn follow(request: Request, is_persistent: bool) -> Request {
    if process().requests.has_witness(request) {
        return request;
    }
    let mut followed = Followed::new(here(), Uses::default(), None);
    followed.loan = window::take_latest_loan().unwrap_or_default();
    followed.set_active(!is_persistent);
    followed.wrap(request)
}

/// The sites of the requests that are active, or else of those that are not.
pub fn live(are_active: bool) -> Vec<SiteId> {
    lock(&LIVE).values().filter(|it| it.1 == are_active).map(|it| it.0).collect()
}
