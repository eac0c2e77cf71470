"""The rows of ../c through mpi4py. A row that has no kernel here is passed over.

BENCH_HARNESS=libharness.so mpirun -n RANKS python3 main.py SECONDS KERNEL:SIZE...
"""

import sys

import mpi4py


def main(seconds: str, *rows: str) -> None:
    # As in C, only the rows for threads ask for them. This must precede the imports.
    has_threads = any(row.startswith("multiple_") for row in rows)
    mpi4py.rc(thread_level="multiple" if has_threads else "single")
    import collectives
    import files
    import messages
    import objects
    import windows
    from harness import LIBRARY, RANK, RANKS, WORLD, Row

    families = (messages, collectives, windows, files, objects)
    kernels = {name: run for file in families for name, run in file.KERNELS.items()}
    LIBRARY.harness_open(RANK, RANKS, float(seconds))
    WORLD.Barrier()
    for row in rows:
        if kernel := kernels.get(row.partition(":")[0]):
            kernel(Row(row))
            WORLD.Barrier()
            LIBRARY.harness_end()


if __name__ == "__main__":
    main(*sys.argv[1:])
