# A program that Weft cannot take over gets a message, and never runs as jobs of one rank.
# @debian libmpich-dev libopenmpi-dev g++
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"

# refused PATTERN COMMAND...
refused() {
    local output
    if output=$(mpirun -np 2 "${@:2}" 2>&1); then fail "${*:2} ran: $output"; fi
    grep -qE -- "$1" <<<"$output" || fail "${*:2} printed nothing like /$1/: $output"
    if grep -q 'rank 0 of 1' <<<"$output"; then fail "${*:2} ran as a job of one rank"; fi
}

# make_mpi SONAME: a library that is an MPI, and a library and a program that reach it.
make_mpi() {
    echo 'int ompi_mpi_comm_world; int PMPI_Init(void) { return 0; } int MPI_Init(void) { return 0; }' >mpi.c
    echo "extern int ompi_mpi_comm_world; int MPI_Init(void); int solve(void) { return MPI_Init() + $2; }" >solve.c
    echo 'int puts(const char *), solve(void); int main(void) { solve(); puts("rank 0 of 1"); }' >main.c
    cc -shared -fPIC -Wl,-soname,"$1" -o "$1" mpi.c
    cc -shared -fPIC -o libsolve.so solve.c "./$1" -Wl,-rpath,"$PWD"
    cc -o direct main.c solve.c "./$1" -Wl,-rpath,"$PWD"
    cc -o indirect main.c -L. -lsolve -Wl,-rpath,"$PWD"
}

for soname in libmpi.so.12 libmpi.so.20; do
    make_mpi "$soname" ompi_mpi_comm_world
    for command in ./direct 'env ./direct' ./indirect; do
        # shellcheck disable=SC2086
        refused "built for Open MPI 1.x or 2.x \($soname\)" $command
    done
done

for soname in libmpi.so libvendormpi.so.3; do
    make_mpi "$soname" 0
    refused "it uses .*$soname, an MPI whose binary interface Weft does not have" ./direct
    refused "it uses .*$soname, an MPI whose" ./indirect
done

cc -static -o static main.c solve.c mpi.c
refused 'an MPI is linked into it statically' ./static

vendor mpich4
cc -I"$include" -s -o static "$programs/ring.c" "${library%.so*}.a" -Wl,--unresolved-symbols=ignore-all
refused 'MPICH is linked into it statically' ./static
refused 'MPICH is linked into it statically' env ./static

echo '#include <mpi.h>
int main() { MPI::Init(); MPI::COMM_WORLD.Barrier(); MPI::Finalize(); }' >bindings.cpp
mpicxx.mpich -o bindings bindings.cpp
refused 'it uses the C\+\+ bindings' ./bindings

# A script that drops both of the loader's variables gets the real Open MPI, which then stops.
mpicc.openmpi -o ring "$programs/ring.c"
refused 'Weft_could_not_replace' env -u LD_PRELOAD -u LD_LIBRARY_PATH "${alone[@]}" ./ring
