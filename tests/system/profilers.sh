# A PMPI profiler sees the program's calls on every ABI: in the program, as a library, and preloaded.
# @debian libmpich-dev libopenmpi-dev
# @args mpicc
# @args mpicc.mpich
# @args mpicc.openmpi
programs=$TEST_ROOT/tests/system/programs
profiled() {
    mpirun -np 2 "$@" >output
    expect 'rank 1 of 2: Weft in' cat output
    [[ $(grep -c '^profile: 1 exchanges, 0 sends$' output) == 2 ]] || fail "$*: $(cat output)"
}

"$1" -c "$programs/ring.c"
"$1" -shared -fPIC -o libprofiler.so "$programs/profiler.c"
"$1" -o inside ring.o "$programs/profiler.c"
"$1" -o linked ring.o -L. -lprofiler -Wl,-rpath,"$PWD"
"$1" -o plain ring.o
profiled ./inside
profiled ./linked
profiled -x LD_PRELOAD="$PWD/libprofiler.so" ./plain
