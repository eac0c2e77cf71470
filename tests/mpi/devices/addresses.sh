# Fabrics on which the first GID or the first partition reaches no peer.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' "$TEST_TRAFFIC")
works gid_gaps "${job[@]}"
logs 'lost on mlx5_0 port 1, GID 4' 'connected mlx5_0 port 1, GID 7' 'connected mlx5_0 port 1, GID 9'
fails_without gid_choice gid_gaps "${job[@]}"
logs 'refused an empty GID entry'
by_default works gid_gaps "${job[@]}"
logs 'datagrams vanish on mlx5_0 port 1, GID 4' 'datagrams over mlx5_0 port 1, GID [79]'

works partitioned "${job[@]}"
logs 'connected .* key 0x0005' 'connected .* key 0x8005'
fails_without partition_choice partitioned "${job[@]}"
logs 'lost on .* key 0x7fff'
