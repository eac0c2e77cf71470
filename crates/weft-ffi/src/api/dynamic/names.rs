//! Name publishing. No info key has a meaning in these calls.

use super::state::NAMES;
use crate::prelude::*;

pub fn MPI_Publish_name(service_name: Text, info: Handle<Info>, port_name: Text) -> Result<()> {
    info.optional()?;
    let (port, limit) = (port_name.bytes()?, MPI_MAX_PORT_NAME.value(port_name.arg.abi));
    if port.len() >= limit as usize {
        return Err(error!(
            Port,
            "port_name has {} bytes, and MPI_MAX_PORT_NAME is {limit}",
            port.len()
        ));
    }
    NAMES.publish(process()?, service_name.bytes()?, port)
}

pub fn MPI_Unpublish_name(service_name: Text, info: Handle<Info>, port_name: Text) -> Result<()> {
    info.optional()?;
    NAMES.unpublish(process()?, service_name.bytes()?, port_name.bytes()?)
}

pub fn MPI_Lookup_name(service_name: Text, info: Handle<Info>, port_name: OutText) -> Result<()> {
    info.optional()?;
    port_name.set(NAMES.lookup(process()?, service_name.bytes()?)?, MPI_MAX_PORT_NAME).map(drop)
}
