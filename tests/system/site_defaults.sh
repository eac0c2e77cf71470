# The install tree's settings file gives defaults to the tools and to ranks, and yields to all else.
# Uninstalling leaves it, and whatever else shares the prefix.
# @debian libmpich-dev mpich
tree=$(pwd -P)/local
mkdir -p "$tree"/{bin,etc/weft}
echo mine >"$tree/bin/other"
cp -a "$TEST_PREFIX/." "$tree"
PATH=$tree/bin:$PATH
export XDG_CONFIG_HOME=$PWD
file=$tree/etc/weft/settings.conf
mpicc -o ring "$TEST_ROOT/tests/system/programs/ring.c"

printf '\xef\xbb\xbf# As Notepad saves it.\r\nbind_to = none \r\nmap-by = "ppr:3:node"\r\n' >"$file"
expect "^WEFT_BIND_TO +none +file $file:2$" weft info
expect '^rank 2 on .* is not bound$' mpirun --report-bindings true
bound='^rank 0 on .* is bound to CPU'
expect "$bound" mpirun -ppn 1 --bind-to hwthread --report-bindings true
WEFT_BIND_TO=hwthread expect "$bound" mpirun -ppn 1 --report-bindings true
mkdir weft
echo 'bind_to = hwthread' >weft/settings.conf
expect "$bound" mpirun -ppn 1 --report-bindings true
rm weft/settings.conf

echo 'bind_to = moon' >"$file"
for command in 'weft info' 'mpirun true'; do
    # shellcheck disable=SC2086 # the command is two words
    refused "WEFT_BIND_TO is not valid \(from file $file:1\).* not .moon" $command
done

# Each library finds the file by its own path, under any launcher or none.
echo 'connections = many' >"$file"
refused "from file $file:1" ./ring
mpicc.mpich -o mpich_ring "$TEST_ROOT/tests/system/programs/ring.c"
refused "from file $file:1" env "LD_LIBRARY_PATH=$tree/lib/weft/mpich" ./mpich_ring
echo 'report = on' >"$file"
expect '^MPI_Finalize +2 ' mpiexec.mpich -np 2 ./ring

# The record came with the copy, and lists the folders that the first install made.
(cd "$TEST_ROOT" && cargo xtask uninstall --prefix "$tree")
diff <(cd "$tree" && find . ! -type d | sort) <(printf '%s\n' ./bin/other ./etc/weft/settings.conf)
