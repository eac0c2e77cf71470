//! libibverbs and librdmacm loaded at run time, and the device inventory.
