# However a program loads its MPI, it gets Weft's library of the same family.
# @debian libmpich-dev libopenmpi-dev python3
# @pypi mpi4py
# @args mpich4
# @args openmpi4
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
vendor "$1"
on_weft="rank 1 of 2: Weft in $(realpath "$ours")"
old_rpath=-Wl,--disable-new-dtags

# Through another library, which has an old-style RPATH.
vendor_cc -shared -fPIC -Dmain=ring "$old_rpath" -o libring.so "$programs/ring.c"
echo 'int ring(void); int main(void) { return ring(); }' | cc -x c - -o indirect -L. -lring -Wl,-rpath,"$PWD"
expect "$on_weft" mpirun -np 2 ./indirect

# Through dlopen, also after the vendor's file has been opened by another name.
load='import ctypes, sys; [ctypes.CDLL(name, ctypes.RTLD_GLOBAL) for name in sys.argv[1:]]'
call="$load; ctypes.CDLL('./libring.so').ring()"
mkdir development
ln -s "$library" development/libmpi.so
expect "$on_weft" mpirun -np 2 python3 -c "$call"
expect "$on_weft" mpirun -np 2 python3 -c "$call" "$(realpath "$library")"
expect "$on_weft" mpirun -np 2 python3 -c "$call" "$PWD/development/libmpi.so"
expect 'rank 1 of 2: Weft in ' mpirun -np 2 -x LD_LIBRARY_PATH="$PWD/development" python3 -c "$call" libmpi.so

# With an old-style RPATH: directly, and through a script that also sets its own search path.
vendor_cc "$old_rpath" -o ring "$programs/ring.c"
printf '#!/bin/sh\nexport LD_LIBRARY_PATH=%s\n"$@"\n' "${library%/*}" >wrapper
chmod +x wrapper
expect "$on_weft" mpirun -np 2 ./ring
expect "$on_weft" mpirun -np 2 ./wrapper ./ring
expect "$on_weft" mpirun -np 2 env LD_PRELOAD=libm.so.6 ./ring
expect "$on_weft" mpirun -np 2 -x LD_PRELOAD="$library" ./ring
expect "$on_weft" mpirun -np 2 ./wrapper python3 -c "$call"

# A library's RPATH leads to the vendor's Fortran library, which does not load beside Weft's C one.
mkdir fortran
fortran=$([[ $1 == mpich4 ]] && echo libmpifort.so.12 || echo libmpi_mpifh.so.40)
echo 'extern int private_to_vendor; int *uses = &private_to_vendor;' |
    cc -x c - -shared -fPIC -Wl,-soname,"$fortran" -o "fortran/$fortran"
cc -shared -o libsolver.so -Wl,--no-as-needed "fortran/$fortran" "$old_rpath" -Wl,-rpath,"\$ORIGIN/fortran"
vendor_cc -o mixed "$programs/ring.c" -Wl,--no-as-needed -L. -lsolver -Wl,-rpath,"$PWD"
expect "$on_weft" mpirun -np 2 ./mixed
expect "$on_weft" mpirun -np 2 sh -c ./mixed
expect "$on_weft" mpirun -np 2 python3 -c "$call" ./libsolver.so

# The loader passes over a library for another processor, so the one behind it decides.
mkdir foreign
cc -x c /dev/null -shared -o foreign/libsolver.so
# The ELF header's number for POWER.
printf '\x15' | dd of=foreign/libsolver.so bs=1 seek=18 conv=notrunc status=none
expect "$on_weft" mpirun -np 2 -x LD_LIBRARY_PATH="$PWD/foreign" ./mixed

# dlopen still searches its caller's RUNPATH, and what it finds there gets Weft.
mkdir plugins
cp libring.so plugins/libplugin.so
echo '#include <dlfcn.h>
int load(void) { return ((int (*)(void))dlsym(dlopen("libplugin.so", RTLD_NOW), "ring"))(); }' |
    cc -x c - -shared -fPIC -o libloader.so -ldl -Wl,-rpath,"\$ORIGIN/plugins"
expect "$on_weft" mpirun -np 2 python3 -c "import ctypes; ctypes.CDLL('./libloader.so').load()"

# A rank's children inherit nothing of its ABI.
echo 'int system(const char *); int main(void) { return system("printenv LD_PRELOAD"); }' >parent.c
vendor_cc "$old_rpath" -Wl,--no-as-needed -o parent parent.c
expect "^$TEST_PREFIX/lib/weft/libweft-preload.so\$" mpirun -np 1 ./parent

# A wheel's private copy, which is renamed as auditwheel does it. This one has no functions.
private=libmpi-0a1b2c3d.so.${library##*.}.1.0
cc -shared -Wl,-soname,"$private" -o "$private" -x c /dev/null
cc -I"$include" -shared -fPIC -Dmain=ring -o libring.so "$programs/ring.c" \
    -Wl,--no-as-needed "./$private" "$old_rpath" -Wl,-rpath,"$PWD"
expect "$on_weft" mpirun -np 2 python3 -c "$call"

vendor_cc -shared -fPIC -Dmain=ring "$old_rpath" -o libring.so "$programs/ring.c"

# mpi4py's wheel, which has a module for each family.
wheel=$(find "$TEST_MPI4PY" -type d -name mpi4py -print -quit)
sum='from mpi4py import MPI; print("sum", MPI.COMM_WORLD.allreduce(1), MPI.Get_library_version())'
expect "sum 2 Weft .*libmpi.so.${library##*.} ABI" \
    env PYTHONPATH="${wheel%/*}" MPI4PY_MPIABI="${1%?}" mpirun -np 2 python3 -c "$sum"

# Started by hand, in a shell where `weft env` has been read twice.
(
    eval "$(weft env)"
    [[ -z $(weft env) ]] || fail "a second \`weft env\` changes something: $(weft env)"
    expect "rank 0 of 1: Weft in $(realpath "$ours")" ./wrapper ./ring
    for program in ./ring ./indirect "$(readelf -l ring | grep -o '/.*ld-linux[^]]*') ./ring"; do
        # shellcheck disable=SC2086
        expect "rank 0 of 1: Weft in $(realpath "$ours")" $program
    done
    expect "rank 0 of 1: Weft in $(realpath "$ours")" python3 -c "$call"
    # The vendor's own compiler wrapper still works, for programs that compile as they run.
    "mpicc.${1%?}" -c "$programs/ring.c"
)
