# Ranks are counted and bound where the kernel's affinity mask has more than 1,024 bits.
# @build tests/system/programs/many_cpus.c tests/system/programs/confined.c
placement() { "$@" mpirun --bind-to hwthread grep Cpus_allowed_list /proc/self/status | sort; }
usual=$(placement env) large=$(placement "$TEST_MANY_CPUS")
[[ $large == "$usual" ]] || fail "got $large, not $usual"
expect '^confined: true$' "$TEST_MANY_CPUS" mpirun -np 1 --bind-to hwthread "$TEST_CONFINED"
