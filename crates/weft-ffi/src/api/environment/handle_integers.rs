//! Handles as integers (MPI 5.0, section 20.4.5). The integers are those of Fortran, and an
//! invalid handle stays invalid.

use std::ffi::c_int;

use crate::handle::HandleClass;
use crate::prelude::*;
use crate::word::{AsHandle, AsPointer};

macro_rules! handle_values {
    ($($name:ident: $class:ident, $width:ty;)*) => {$(
        /// A handle that is not looked up, held as its integer.
        pub struct $name(c_int);

        impl Param for $name {
            type Width = $width;

            fn declare(name: &str, _: Form) -> String {
                format!("{} {name}", Self::C_TYPE)
            }

            unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
                Ok(Self(HandleClass::$class.to_integer(word, arg.abi)))
            }
        }

        impl Returned for $name {
            type Width = $width;
            const C_TYPE: &'static str = HandleClass::$class.c_type();

            fn into_word(self, abi: Abi) -> i64 {
                HandleClass::$class.from_integer(self.0, abi)
            }
        }
    )*};
}

handle_values! {
    CommValue: Comm, AsHandle;
    ErrhandlerValue: Errhandler, AsHandle;
    FileValue: File, AsPointer;
    GroupValue: Group, AsHandle;
    InfoValue: Info, AsHandle;
    MessageValue: Message, AsHandle;
    OpValue: Op, AsHandle;
    RequestValue: Request, AsHandle;
    SessionValue: Session, AsHandle;
    DatatypeValue: Datatype, AsHandle;
    WinValue: Win, AsHandle;
}

pub fn MPI_Comm_toint(comm: CommValue) -> c_int {
    comm.0
}

pub fn MPI_Comm_fromint(comm: Int) -> CommValue {
    CommValue(comm.int())
}

pub fn MPI_Errhandler_toint(errhandler: ErrhandlerValue) -> c_int {
    errhandler.0
}

pub fn MPI_Errhandler_fromint(errhandler: Int) -> ErrhandlerValue {
    ErrhandlerValue(errhandler.int())
}

pub fn MPI_File_toint(file: FileValue) -> c_int {
    file.0
}

pub fn MPI_File_fromint(file: Int) -> FileValue {
    FileValue(file.int())
}

pub fn MPI_Group_toint(group: GroupValue) -> c_int {
    group.0
}

pub fn MPI_Group_fromint(group: Int) -> GroupValue {
    GroupValue(group.int())
}

pub fn MPI_Info_toint(info: InfoValue) -> c_int {
    info.0
}

pub fn MPI_Info_fromint(info: Int) -> InfoValue {
    InfoValue(info.int())
}

pub fn MPI_Message_toint(message: MessageValue) -> c_int {
    message.0
}

pub fn MPI_Message_fromint(message: Int) -> MessageValue {
    MessageValue(message.int())
}

pub fn MPI_Op_toint(op: OpValue) -> c_int {
    op.0
}

pub fn MPI_Op_fromint(op: Int) -> OpValue {
    OpValue(op.int())
}

pub fn MPI_Request_toint(request: RequestValue) -> c_int {
    request.0
}

pub fn MPI_Request_fromint(request: Int) -> RequestValue {
    RequestValue(request.int())
}

pub fn MPI_Session_toint(session: SessionValue) -> c_int {
    session.0
}

pub fn MPI_Session_fromint(session: Int) -> SessionValue {
    SessionValue(session.int())
}

pub fn MPI_Type_toint(datatype: DatatypeValue) -> c_int {
    datatype.0
}

pub fn MPI_Type_fromint(datatype: Int) -> DatatypeValue {
    DatatypeValue(datatype.int())
}

pub fn MPI_Win_toint(win: WinValue) -> c_int {
    win.0
}

pub fn MPI_Win_fromint(win: Int) -> WinValue {
    WinValue(win.int())
}
