# `mpirun --report` names the transports that were used, and no others. This also shows that the
# settings behind the C tests' routes do what the harness takes them to do.
mpicc -o ring "$TEST_ROOT/tests/system/programs/ring.c"

uses() {
    local expected=$1 used
    shift
    used=$(env "$@" mpirun -np 3 --report ./ring 2>&1 |
        awk '$3 ~ /^(shm|tcp|rdma)$/ {print $3}' | sort -u | xargs)
    [[ $used == "$expected" ]] || fail "with settings '$*' the report names '$used', not '$expected'"
}

uses shm
uses shm WEFT_SINGLE_COPY=off
uses tcp WEFT_TRANSPORTS=tcp
uses 'shm tcp' WEFT_TRANSPORTS=shm,tcp WEFT_PRETEND_HOSTS=2
