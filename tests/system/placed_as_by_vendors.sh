# Given the same command line, each rank gets the CPUs that the vendor's own launcher gives it.
# @debian iproute2 libmpich-dev libopenmpi-dev
# @pypi openmpi5 intel-mpi
# @args openmpi4
# @args openmpi5
# @args hydra
# @args intel
# The vendors count cores over the whole host, and Weft within its affinity mask.
[[ $(nproc) == $(getconf _NPROCESSORS_ONLN) && $(nproc) -ge 2 ]] || skip "this needs all of two or more CPUs"
cores=$(lscpu -p=core | grep -v '^#' | sort -u | wc -l)
cat >where <<'END'
#!/bin/sh
echo "rank ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} $(grep Cpus_allowed_list /proc/$$/status)"
END
chmod +x where

# same ARGUMENT...
same() {
    local theirs ours
    theirs=$(timeout 60 "${vendor[@]}" "$@" ./where </dev/null | grep '^rank' | sort)
    ours=$(mpirun "$@" ./where | sort)
    [[ $ours == "$theirs" ]] || fail "$* gives" "$ours" "and ${vendor[*]} gives" "$theirs"
}

# Where the two CPUs are threads of one core, only core 0 exists.
last=$((cores > 1 ? 1 : 0))
printf 'rank 0=localhost slot=%s\n' "$last" >ranks
((cores == 1)) || printf 'rank 1=localhost slot=0:0\n' >>ranks
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

case $1 in
openmpi4)
    vendor=(mpirun.openmpi --mca oob_tcp_if_include lo)
    same -rf ranks
    same -np 1 --cpu-list "$last"
    same -np $((last + 1)) --cpu-list "0-$last"
    ((cores == 1)) || same -np 2 --cpu-list 1,0 --bind-to cpu-list:ordered
    same -np $((last + 1)) --map-by core --rank-by socket --bind-to core
    OMPI_MCA_hwloc_base_binding_policy=none same -np $((last + 1))
    ;;
openmpi5)
    # It insists on an interface besides loopback, and gets one that leads nowhere.
    network='ip link add near type veth peer name far && ip address add 192.0.2.1/24 dev near &&
        ip link set near up && ip link set far up && ip link set lo up && exec "$@"'
    vendor=(unshare --map-root-user --net sh -c "$network" - "$TEST_OPENMPI5/bin/mpirun")
    same --map-by rankfile:file=ranks
    same -np 1 --map-by "pe-list=$last"
    ((cores == 1)) || same -np 2 --map-by pe-list=1,0:ordered
    PRTE_MCA_hwloc_default_binding_policy=none same -np $((last + 1))
    ;;
hydra)
    vendor=(mpiexec.mpich -localhost 127.0.0.1)
    same -n 3 -bind-to user:1,0
    same -n 2 -bind-to user:0+1,1
    same -n 2 -bind-to rr
    echo '127.0.0.1:2 binding=user:1,0' >hosts
    same -f hosts
    HYDRA_BINDING=user:1,1 same -n 2
    ;;
intel)
    vendor=(env I_MPI_ROOT="$TEST_INTEL_MPI" "$TEST_INTEL_MPI/bin/mpiexec.hydra" -localhost 127.0.0.1 -hosts 127.0.0.1)
    I_MPI_PIN_PROCESSOR_LIST=1,0 same -n 2
    I_MPI_PIN=0 same -n 2
    same -genv I_MPI_PIN_PROCESSOR_LIST 1 -n 2
    ;;
esac
