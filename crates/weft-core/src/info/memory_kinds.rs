//! The kinds of memory that calls take (MPI 5.0, section 11.4.3).
//!
//! Weft takes the same kinds whatever a program requests or asserts. But the answer has to repeat
//! each request that is met, as it was spelt.

use std::collections::BTreeMap;
use std::sync::Mutex;

use weft_settings::Settings;

use super::Info;
use crate::mutex::lock;

pub const MEMORY_KINDS: &str = "mpi_memory_alloc_kinds";
const ASSERTED: &str = "mpi_assert_memory_alloc_kinds";

/// Each kind, with its restrictors.
const KINDS: [(&str, &[&str]); 3] = [
    ("mpi", &["alloc_mem", "win_allocate", "win_allocate_shared"]),
    ("system", &[]),
    ("cuda", &["host", "device", "managed"]),
];

/// The requests of the open sessions that have made one.
static REQUESTS: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());

/// Whether a buffer may be in CUDA memory.
pub fn takes_cuda(settings: &Settings) -> bool {
    weft_cuda::is_enabled(settings.gpu.gpu)
}

/// Notes what a session requests. `None` forgets it.
pub fn request_memory_kinds(session: u64, kinds: Option<&str>) {
    match kinds {
        Some(kinds) => lock(&REQUESTS).insert(session, kinds.to_owned()),
        None => lock(&REQUESTS).remove(&session),
    };
}

fn kinds(has_cuda: bool) -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    KINDS.into_iter().filter(move |(name, _)| has_cuda || *name != "cuda")
}

fn is_supported(request: &str, has_cuda: bool) -> bool {
    let mut words = request.trim().split(':');
    let name = words.next();
    let kind = kinds(has_cuda).find(|(known, _)| Some(*known) == name);
    kind.is_some_and(|(_, restrictors)| words.all(|word| restrictors.contains(&word)))
}

fn answer(requested: &str, has_cuda: bool) -> String {
    let mut all: Vec<_> = kinds(has_cuda).map(|(name, _)| name).collect();
    for request in requested.split(',').map(str::trim) {
        if is_supported(request, has_cuda) && !all.contains(&request) {
            all.push(request);
        }
    }
    all.join(",")
}

/// What a program has promised about its buffers on a communicator, a window or a file.
#[derive(Clone, Default)]
pub struct AssertedKinds(Option<Box<str>>);

impl AssertedKinds {
    pub fn update(&mut self, info: &Info) {
        self.0 = info.get(ASSERTED).map(Box::from).or(self.0.take());
    }

    /// Adds both keys for an object that descends from `session`. An assertion that names a kind
    /// which Weft does not take is left out, as any hint that is ignored.
    pub fn describe(&self, info: &mut Info, settings: &Settings, session: Option<u64>) {
        let (has_cuda, requests) = (takes_cuda(settings), lock(&REQUESTS));
        let requested = session.and_then(|session| requests.get(&session));
        let requested = requested.or(settings.general.memory_alloc_kinds.as_ref());
        info.set(MEMORY_KINDS, answer(requested.map_or("", |it| it), has_cuda));
        let is_known = |kinds: &&str| kinds.split(',').all(|kind| is_supported(kind, has_cuda));
        info.extend(self.0.as_deref().filter(is_known).map(|kinds| (ASSERTED, kinds)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_repeats_once_each_request_that_is_met() {
        let requested = "cuda:device, mpi:alloc_mem,rocm,cuda:texture,system,,cuda:device";
        assert_eq!(answer(requested, true), "mpi,system,cuda,cuda:device,mpi:alloc_mem");
        assert_eq!(answer(requested, false), "mpi,system,mpi:alloc_mem");
    }
}
