//! The MPICH ABI: libmpi.so.12.
