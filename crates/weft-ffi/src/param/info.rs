//! Info objects as handles.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use crate::constants::names::MPI_INFO_ENV;
use crate::handle::Ref;
use crate::handle_kind;

/// The object behind an `MPI_Info`: hints that any thread may change.
#[derive(Default)]
pub struct Info(Mutex<weft_core::info::Info>);

static ENVIRONMENT: LazyLock<Arc<Info>> = LazyLock::new(Arc::default);

handle_kind!(Info, Info, {
    fn builtin(code: i32) -> Option<&'static Self> {
        (code == MPI_INFO_ENV.code()).then(Self::environment)
    }

    fn share_builtin(&self) -> Option<Arc<Self>> {
        Some(ENVIRONMENT.clone())
    }
});

impl Info {
    /// The object of `MPI_INFO_ENV`.
    pub fn environment() -> &'static Self {
        &ENVIRONMENT
    }

    pub fn lock(&self) -> MutexGuard<'_, weft_core::info::Info> {
        self.0.lock().unwrap()
    }
}

impl From<weft_core::info::Info> for Info {
    fn from(hints: weft_core::info::Info) -> Self {
        Self(Mutex::new(hints))
    }
}

/// A copy of the hints in an `info` argument: none for `MPI_INFO_NULL`.
pub fn hints(info: Option<Ref<Info>>) -> weft_core::info::Info {
    info.map(|info| info.lock().clone()).unwrap_or_default()
}
