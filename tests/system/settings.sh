# Settings reach the ranks from flags, variables and files, and `weft info` says from which.
# @build tests/system/programs/ring.c
export XDG_CONFIG_HOME=$PWD
mkdir weft
echo 'tcp_eager_limit = 4K' >weft/settings.conf

expect "^WEFT_TCP_EAGER_LIMIT +4K +file $PWD/weft/settings.conf:1$" weft info
expect '^WEFT_RDMA_DEVICE +mlx5_0:1 +variable UCX_NET_DEVICES$' env UCX_NET_DEVICES=mlx5_0:1 weft info
expect '^WEFT_TRANSPORTS +shm,rdma +flag --mca btl$' weft info --mca btl ^tcp
expect '^WEFT_RDMA_PKEY +0x0005 +flag --set$' mpirun -np 1 --set rdma-pkey=0x8005 weft info
expect '^WEFT_RDMA_PKEY +unset +default$' weft info
expect '"source": "file ' weft info --json tcp-eager-limit
expect 'from +default' weft info transports

# The protocol table follows the settings.
expect '^tcp +contiguous +Short to 4K, then Get$' weft info
expect '^rdma +contiguous +Short to [0-9]+, Eager to 1M, then Get$' weft info --set rdma-eager-limit=1M
expect '^shm +nonblocking .* then Cooperative$' weft info
expect '^shm +nonblocking .* then Pipeline$' weft info --set single-copy=off
expect '"max_bytes": 4096' weft info --json
if weft info --mca btl ^tcp | grep '^tcp'; then fail "weft info shows a transport that is off"; fi

# Open MPI's parameters choose the transport.
expect ' tcp ' mpirun -np 2 --report --mca btl tcp,self "$TEST_RING"
expect ' shm' env OMPI_MCA_btl=tcp,self mpirun -np 2 --report --mca pml ucx "$TEST_RING"

# What has no effect is noted once for the job, with mpirun or without.
for launcher in 'mpirun -np 3' env; do
    # shellcheck disable=SC2086 # the launcher is several words
    WEFT_TRANSPORT=tcp OMPI_MCA_coll=^hcoll OMPI_MCA_osc=ucx $launcher "$TEST_RING" >/dev/null 2>said
    diff - said <<END
note: WEFT_TRANSPORT is not a setting, and is ignored; did you mean WEFT_TRANSPORTS?
note: Open MPI parameters that mean nothing to Weft are ignored: coll, osc
END
done

# Ranks listen within the range, and a job that follows at once can have the same ports. The range
# is below the kernel's own, and only the loopback interface is bound.
export WEFT_TRANSPORTS=tcp
first=$((20000 + $$ % 10000))
for _ in 1 2; do expect 'passed on 3' mpirun -np 3 --set "tcp-ports=$first-$((first + 3))" "$TEST_RING"; done
if mpirun -np 3 --set "tcp-ports=$first-$((first + 1))" "$TEST_RING" 2>said; then
    fail "three ranks listened on two ports"
fi
expect "every port of WEFT_TCP_PORTS=$first-$((first + 1)) is in use" cat said
