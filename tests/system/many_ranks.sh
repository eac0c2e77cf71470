# 512 ranks run on one host, and none needs more memory to start than in a job of 16.
# @timeout 300
mpicc -O2 -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"

kib_at_start() {
    mpirun -np "$1" ./everyone >output
    expect "^passed on $1 ranks" cat output
    sed -n 's/.*KiB each: \([0-9]*\) .*/\1/p' output
}
few=$(kib_at_start 16)
many=$(kib_at_start 512)
((many <= few + 512)) || fail "a rank starts with $few KiB among 16, but with $many among 512"

# With one CPU for all, ranks are left unbound and take turns.
cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
expect 'were not bound: 4 ranks need 4 cores, and there are 1' \
    taskset -c "$cpu" mpirun -np 4 --report ./everyone
