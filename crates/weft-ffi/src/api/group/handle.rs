//! Groups as handles.

use std::sync::Arc;

use weft_core::group::Group;

use crate::constants::Constant;
use crate::constants::names::MPI_GROUP_EMPTY;
use crate::handle_kind;

handle_kind!(Group, Group, {
    fn builtin(code: i32) -> Option<&'static Self> {
        static EMPTY: Group = Group::EMPTY;
        (code == MPI_GROUP_EMPTY.code()).then_some(&EMPTY)
    }

    fn builtin_handle(&self) -> Option<Constant> {
        self.is_empty().then_some(MPI_GROUP_EMPTY)
    }

    fn share_builtin(&self) -> Option<Arc<Self>> {
        Some(Arc::new(Group::EMPTY))
    }
});
