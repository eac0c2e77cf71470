# C and C++ programs built for Debian's Open MPI run on Weft, though Open MPI is installed.
# @debian libopenmpi-dev g++
programs=$TEST_ROOT/tests/system/programs

# The first two have their own copies of the handles' objects, and the last uses the library's.
for flags in '-fno-pie -no-pie' '-fPIE -pie' '-fPIC -pie'; do
    # shellcheck disable=SC2086
    mpicc.openmpi $flags -o ring "$programs/ring.c"
    expect 'rank 2 of 3: Weft in .*/lib/weft/openmpi/' mpirun -np 3 ./ring
done

# One job may mix ABIs.
mpicc -o native "$programs/ring.c"
expect 'rank 1 of 2: Weft in .*/lib/weft/openmpi/' mpirun -np 1 ./native : -np 1 ./ring

mpicxx.openmpi -Wl,--no-as-needed,-z,now -o sum "$programs/sum.cpp" -lopen-rte -lopen-pal
expect 'libmpi_cxx.so.40' readelf -d sum
expect 'sum 3 from Weft' mpirun -np 3 ./sum
mpirun -np 1 -x LD_TRACE_LOADED_OBJECTS=1 ./sum >loaded
if grep -E 'libmpi|libopen-' loaded | grep -vF "$TEST_PREFIX"; then fail "Open MPI was loaded too"; fi

# One test from each chapter in which handles, statuses or callbacks cross the interface.
for test in attribute/comm datatype/pack dynamic/spawn errors/handlers file/datarep file/views \
    group/operations p2p/probes p2p/send_modes p2p/truncation p2p/wildcards requests/generalized \
    topology/graphs window/atomics; do
    source=$TEST_ROOT/tests/mpi/$test.c
    ranks=$(sed -n 's|^// @ranks [a-z ]*\([0-9]*\).*|\1|p' "$source")
    mpicc.openmpi -w -o "${test/\//-}" "$source" -lm
    expect "passed on $ranks ranks" mpirun -np "$ranks" "$PWD/${test/\//-}"
done
