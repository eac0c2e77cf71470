# The commands `hydra` and `open_mpi`, as arrays, which start ranks on the hosts of cluster.bash.
# shellcheck shell=bash disable=SC2034

# These launchers give their remote shell options, and a command in many words.
cat >remote_shell <<'END'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
mkdir -p "/run/tmp/$host"
TMPDIR=/run/tmp/$host exec /run/enter "$host" "$*"
END
chmod +x remote_shell
hydra=(mpiexec.mpich -launcher ssh -launcher-exec "$PWD/remote_shell")
open_mpi=(mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none
    --mca plm_rsh_agent "$PWD/remote_shell" -x WEFT_TRANSPORTS)
