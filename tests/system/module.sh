# `module load weft` does all that `weft env` does, and unloading undoes it.
# @debian environment-modules libmpich-dev libopenmpi-dev lua5.3 lua-posix lua-filesystem lua-term lua-json tcl
# @unpack lmod
# @args modules
# @args lmod
# The name has what a shell or Tcl would act on.
tree="$(pwd -P)/a \$b [c]"
cp -a "$TEST_PREFIX" "$tree"
mkdir modules
ln -s "$tree"/share/modulefiles/weft/* modules/weft
export PATH=/usr/bin:/bin MODULEPATH=$PWD/modules HOME=$PWD
tool=(modulecmd)
[[ $1 == modules ]] || tool=(lua5.3 "$TEST_UNPACKED/usr/share/lmod/lmod/libexec/lmod")
module() {
    local commands
    commands=$("${tool[@]}" bash "$@")
    eval "$commands"
}
for vendor in mpich openmpi; do mpicc.$vendor -o $vendor "$TEST_ROOT/tests/system/programs/ring.c"; done

# Without the module tool's own, and the two that only a module sets.
variables() { env | grep -vE '^(_|LOADEDMODULES|MODULE|LMOD|MPI_HOME|MANPATH|SHLVL)' | sort; }
export LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH=/somewhere
variables >before
(eval "$("$tree/bin/weft" env)" && variables >wanted)

module load weft
variables | diff wanted -
expect 'rank 0 of 1: Weft in' ./mpich
expect 'rank 0 of 1: Weft in' ./openmpi
module unload weft
variables | diff before -

version=$("$tree/bin/weft" --version)
expect "^version = '${version#weft }'$" cat "$TEST_ROOT/packaging/easybuild/Weft-${version#weft }.eb"
