# Ranks run inside container wrappers, where they cannot see each other's memory or /dev/shm.
mpicc -o ring "$TEST_ROOT/tests/system/programs/ring.c"
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"
container=(unshare --map-root-user --mount --pid --fork --mount-proc)
"${container[@]}" true || skip "needs user, mount and pid namespaces"

cat >cramped <<'END'
#!/bin/sh -e
mount -t tmpfs -o ro,size=4k none /dev/shm
exec "$@"
END
chmod +x cramped

# In the first, every rank has the same process id. In the second, the kernel refuses the copy.
for wrapper in "${container[*]} ./cramped" "unshare --user"; do
    read -ra words <<<"$wrapper"
    mpirun -np 3 "${words[@]}" ./ring >quiet 2>&1
    [[ $(grep -vcE '^(rank . of 3|passed)' quiet) == 0 ]] || fail "it was not quiet: $(<quiet)"
    expect ' shm +the kernel forbids single copy' mpirun -np 3 --report "${words[@]}" ./ring
done
expect '^4 ranks on 1 hosts' mpirun -np 4 "${container[@]}" ./cramped ./everyone
refused 'rank 1 .* called MPI_Abort with code 42' mpirun -np 2 "${container[@]}" ./everyone abort

# shellcheck disable=SC2016 # the rank's shell expands this
refused 'must keep the descriptor PMI_FD open' mpirun -np 2 bash -c 'exec ./everyone {PMI_FD}>&-'
