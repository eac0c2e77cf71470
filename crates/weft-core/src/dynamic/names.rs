//! Published names. They are kept in `WEFT_NAME_DIRECTORY` if that is set, or else by the launcher,
//! or else, for a process that has none, by the process itself.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use weft_pmi::Client;

use super::name_file::NameFile;
use crate::mutex::lock;
use crate::process::Process;
use crate::{Error, Result, error};

type Table = HashMap<Vec<u8>, Vec<u8>>;

/// The names that this process has published, with their ports.
#[derive(Default)]
pub struct Names(Mutex<Table>);

impl Names {
    pub fn publish(&self, process: &Process, service: &[u8], port: &[u8]) -> Result<()> {
        for (name, text) in [("service_name", service), ("port_name", port)] {
            if text.is_empty() {
                return Err(error!(Arg, "{name} is empty"));
            }
        }
        let mut own = self.lock();
        let (is_new, place) = match Registry::of(process, service) {
            Registry::File(file) => (file.create(port)?, format!(", as {}", file.path.display())),
            Registry::Launcher(mut pmi) => {
                (pmi.publish(service, port).map_err(failure)?, String::new())
            }
            Registry::Process => (!own.contains_key(service), String::new()),
        };
        if !is_new {
            return Err(error!(Service, "{} is published already{place}", describe(service)));
        }
        own.insert(service.to_vec(), port.to_vec());
        Ok(())
    }

    pub fn lookup(&self, process: &Process, service: &[u8]) -> Result<Vec<u8>> {
        let own = self.lock();
        Registry::of(process, service).find(&own, service)?.ok_or_else(|| {
            let advice = match process.settings().launch.name_directory {
                Some(_) => "",
                None => " (separate jobs share names only through WEFT_NAME_DIRECTORY)",
            };
            error!(Name, "{} is not published{advice}", describe(service))
        })
    }

    pub fn unpublish(&self, process: &Process, service: &[u8], port: &[u8]) -> Result<()> {
        let mut own = self.lock();
        let mut registry = Registry::of(process, service);
        if registry.find(&own, service)?.is_none_or(|published| published != port) {
            return Err(error!(
                Service,
                "{} is not published with this port_name",
                describe(service)
            ));
        }
        own.remove(service);
        match registry {
            Registry::File(file) => file.remove(),
            Registry::Launcher(mut pmi) => pmi.unpublish(service).map(drop).map_err(failure),
            Registry::Process => Ok(()),
        }
    }

    /// Takes this process's names out of the directory, which would keep them for ever.
    pub fn withdraw(&self, process: &Process) {
        if process.settings().launch.name_directory.is_some() {
            let own = std::mem::take(&mut *self.lock());
            // An error means that another process has withdrawn the name first.
            own.iter().for_each(|(service, port)| drop(self.unpublish(process, service, port)));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        lock(&self.0)
    }
}

/// Where one name is kept.
enum Registry<'a> {
    File(NameFile<'a>),
    Launcher(MutexGuard<'a, Client>),
    Process,
}

impl<'a> Registry<'a> {
    fn of(process: &'a Process, service: &[u8]) -> Self {
        match &process.settings().launch.name_directory {
            Some(directory) => Self::File(NameFile::new(Path::new(directory), service)),
            None => process.launcher.client().map_or(Self::Process, Self::Launcher),
        }
    }

    fn find(&mut self, own: &Table, service: &[u8]) -> Result<Option<Vec<u8>>> {
        match self {
            Self::File(file) => file.read(),
            Self::Launcher(pmi) => pmi.lookup(service).map_err(failure),
            Self::Process => Ok(own.get(service).cloned()),
        }
    }
}

fn describe(service: &[u8]) -> String {
    format!("service_name \"{}\"", service.escape_ascii())
}

fn failure(cause: impl std::fmt::Display) -> Error {
    error!(Other, "{cause}")
}
