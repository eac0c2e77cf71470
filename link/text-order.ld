/* Groups the code that every job runs, in the release builds of the libraries and of `weft`.

   The kernel maps a file in blocks of 64 KiB, so a function that runs among others that do not
   costs a page fault, and that much resident memory, in every rank. The patterns match mangled
   names. One that matches nothing does no harm. */
SECTIONS {
  .text : {
    /* A section goes to its first match, so this keeps backtraces out of the standard library below. */
    *(.text.*gimli* .text.*addr2line* .text.*backtrace_rs* .text.*rustc_demangle* .text.*miniz_oxide*)

    /* The standard library. */
    *(.text .text._R* .text.unlikely._R*)
    *(.text.*5alloc7raw_vec* .text.*5alloc4sync* .text.*5alloc3str* .text.*9vec_deque* .text.*5btree3map*
      .text.*3std4sync4once* .text.*3std4sync9once_lock* .text.*3std6thread* .text.*3std3sys* .text.*4core3str*
      .text.*core..fmt..Display* .text.*core..fmt..Write* .text.*core..default..Default* .text.*core..ops..drop*
      .text.*4core3ptr* .text.*vtable.shim* .text.*core..iter* .text.*4core4iter*)
    *(.text.*9hashbrown* .text.*foldhash* .text.*6rustix* .text.*6memchr* .text.*4sha2*)

    /* Launch and MPI_Init. */
    *(.text.*weft_preload* .text.*weft_loader* .text.*weft_limits* .text.*weft_settings* .text.*weft_pmi*)
    *(.text.*weft_launch* .text.*4weft4main* .text.*4weft6mpirun* .text.*signal_hook* .text.*postcard*)
    *(.text.*weft_ffi7runtime* .text.*weft_ffi10other_abis* .text.weft_library .text.*environment?lifecycle*)
    *(.text.*weft_core4comm4Comm* .text.*weft_core4info* .text.*weft_core5group*)

    /* Messages on one host. */
    *(.text.*weft_transport3shm* .text.*weft_transport6fabric* .text.*weft_transport7contact*
      .text.*weft_transport4peer* .text.*weft_transport6random* .text.*weft_protocol*)
    *(.text.*weft_core6engine* .text.*weft_core7process* .text.*weft_core..process* .text.*weft_core3p2p*)
    *(.text.MPI_* .text.PMPI_* .text.*weft_ffi6handle* .text.*weft_ffi3api3p2p* .text.*weft_ffi3api10collective*)
    *(.text.*weft_core8datatype6buffer* .text.*weft_core8datatype10predefined* .text.*weft_core2op9operation*)
    *(.text.*weft_core10collective*)

    *(.text.*)
  }
} INSERT AFTER .init;
