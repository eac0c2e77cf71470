# The wrappers take other MPIs' names, options and variables, and --abi builds against their libraries.
# @debian libmpich-dev libopenmpi-dev g++ gfortran pkgconf
# @pypi openmpi5
programs=$TEST_ROOT/tests/system/programs

expect '^c\+\+ ' mpiCC -show
expect Weft mpiexec.hydra --version
for variable in OMPI_CC MPICH_CC I_MPI_CC; do
    expect '^theirs -m64 -I' env "$variable=theirs -m64" mpicc -show
done
OMPI_CC=theirs expect '^chosen -I[^ ]* -c a.c$' mpicc -cc=chosen -mt_mpi -show -c a.c
OMPI_CC=absent refused 'compiler absent \(OMPI_CC chooses it\)' mpicc a.c
OMPI_CFLAGS=-O3 expect 'note: OMPI_CFLAGS is not followed' mpicc -show
refused 'does not have -static_mpi; drop it' mpicc -static_mpi a.c
refused 'takes standard, openmpi or mpich' mpicc --abi=lam a.c
refused "mpi.h is another MPI's" mpicc --abi=mpich --abi-include="$TEST_PREFIX/include" a.c

cat >site.c <<'END'
#include <mpi.h>
int site_size(MPI_Comm comm) { int size; MPI_Comm_size(comm, &size); return size; }
END
cat >main.c <<'END'
#include <mpi.h>
#include <stdio.h>
int site_size(MPI_Comm comm);
int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(0, 0);
    MPI_Get_library_version(version, &length);
    printf("%d ranks, %s\n", site_size(MPI_COMM_WORLD), version);
    return MPI_Finalize();
}
END
cat >main.f90 <<'END'
use mpi
integer :: error, size
call MPI_Init(error)
call MPI_Comm_size(MPI_COMM_WORLD, size, error)
print '(i0, a)', size, ' ranks'
call MPI_Finalize(error)
end
END
echo '#include <mpi.h>
int main() { MPI::Init(); MPI::Finalize(); }' >bindings.cpp

for abi in openmpi mpich; do
    "mpicc.$abi" -shared -fPIC -o libsite.so site.c
    # As after `weft env`, where Weft answers to Open MPI's name in pkg-config.
    PKG_CONFIG_PATH=$TEST_PREFIX/lib/pkgconfig mpicc --abi=$abi -o main main.c "$PWD/libsite.so"
    expect '^2 ranks, ' mpirun -np 2 ./main
    expect Weft mpirun -np 2 ./main
    mpicc --abi=$abi -o ring "$programs/ring.c"
    expect "rank 0 of 1: Weft in .*/lib/weft/$abi/" ./ring
    # Debian's Open MPI does not tell pkg-config where its modules are.
    modules=()
    [[ $abi == mpich ]] || read -ra modules < <(mpifort.openmpi -showme:compile)
    mpifort --abi=$abi "${modules[@]}" -o main main.f90
    expect '^2 ranks' mpirun -np 2 ./main
    refused 'MPI.* has not been declared' env LC_ALL=C mpicxx --abi=$abi -c bindings.cpp
done

# A profiler such as mpiP repeats the vendors' prototypes, which differ from the standard ABI's here.
echo '#include <mpi.h>
int MPI_Psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype type, int dest, int tag,
                   MPI_Comm comm, MPI_Info info, MPI_Request *request) {
    return PMPI_Psend_init(buf, partitions, count, type, dest, tag, comm, info, request);
}' >profiler.c
mpicc --abi=openmpi --abi-include="$TEST_OPENMPI5/include" -Werror -shared -fPIC -Wl,-z,defs -o profiler.so profiler.c
