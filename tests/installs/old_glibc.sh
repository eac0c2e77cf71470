# A portable build runs jobs in a root folder that has nothing but glibc 2.17 and libgcc.
# @on shm
# @timeout 600
# @build tests/system/programs/old_kernel.c
((EUID == 0)) || skip "needs root, for chroot"
[[ $(uname -m) == x86_64 ]] || skip "is written for x86-64"
versions=$(readelf --version-info "$TEST_PREFIX/bin/weft")
[[ ! $versions =~ GLIBC_2\.(1[89]|[2-9][0-9]) ]] || skip "needs --portable"

micromamba create --quiet --yes --no-deps --always-copy --override-channels --channel conda-forge \
    --prefix "$PWD/conda" sysroot_linux-64=2.17 libgcc
root=$PWD/conda/x86_64-conda-linux-gnu/sysroot
cp conda/lib/libgcc_s.so.1 "$root/lib64"
cp -a "$TEST_PREFIX" "$root/weft"
mkdir -p "$root"/{proc,dev,sys,tmp}
for source in system/programs/ring mpi/window/put_get mpi/p2p/threads; do
    "$root/weft/bin/mpicc" --sysroot="$root" {-B,-L}"$root/usr/lib64" -Wl,--allow-shlib-undefined \
        -std=gnu11 -pthread -o "$root/${source##*/}" "$TEST_ROOT/tests/$source.c" -ldl
done

inside() {
    # shellcheck disable=SC2016 # the inner shell expands these
    "$TEST_OLD_KERNEL" unshare --mount sh -ec '
        for folder in /proc /dev /sys; do mount --rbind "$folder" "$0$folder"; done
        exec chroot "$0" "$@"' "$root" "$@"
}
expect 'version 2\.17' inside /lib64/libc.so.6
for transport in shm tcp; do
    for program in ring put_get threads; do
        expect '^passed on 2 ranks' inside /weft/bin/mpirun -np 2 --set transports=$transport \
            --set tcp-interface=lo "/$program"
    done
done
