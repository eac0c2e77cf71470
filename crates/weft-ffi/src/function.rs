//! What is known of each entry point at compile time.

use crate::abi::Form;
use crate::handle::HandleClass;
use crate::param::{Param, Role};

pub struct Function {
    pub name: &'static str,
    /// The C type of the result.
    pub returns: &'static str,
    pub forms: &'static [Form],
    pub parameters: &'static [Parameter],
}

pub struct Parameter {
    pub name: &'static str,
    pub role: Role,
    pub declare: fn(&str, Form) -> String,
}

impl Parameter {
    pub const fn of<P: Param>(name: &'static str) -> Self {
        Self { name, role: P::ROLE, declare: P::declare }
    }
}

impl Function {
    /// Which parameter decides the error handler: the first communicator, window, file or session;
    /// else an error handler meant for a new object; else the handle that the function frees.
    pub const fn owner(&self) -> Option<usize> {
        use HandleClass::{Comm, Errhandler, File, Session, Win};
        let mut index = 0;
        while index < self.parameters.len() {
            match self.parameters[index].role {
                Role::Handle(Comm | Win | File | Session | Errhandler) => return Some(index),
                Role::PointerToHandle(Comm | Win | File | Session)
                    if self.parameters.len() == 1 =>
                {
                    return Some(index);
                }
                _ => index += 1,
            }
        }
        None
    }

    /// The same as an index into the arguments followed by one spare word.
    pub const fn owner_or_len(&self) -> usize {
        match self.owner() {
            Some(index) => index,
            None => self.parameters.len(),
        }
    }

    /// Whether errors that concern no open file go to the handler of `MPI_FILE_NULL`.
    pub fn is_about_files(&self) -> bool {
        self.name.starts_with("MPI_File_") || self.name.starts_with("MPI_Register_datarep")
    }

    /// The C prototype of one form, without its semicolon.
    pub fn prototype(&self, prefix: &str, form: Form) -> String {
        let declared: Vec<_> =
            self.parameters.iter().map(|each| (each.declare)(each.name, form)).collect();
        let parameters = if declared.is_empty() { "void".to_owned() } else { declared.join(", ") };
        format!("{} {prefix}{}{}({parameters})", self.returns, self.name, form.suffix())
    }
}
