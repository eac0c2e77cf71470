# Allocators, sanitizers and memory tools run under mpirun and after `weft env`, and the program
# under them gets Weft even against an old-style RPATH.
# @debian libopenmpi-dev libjemalloc2 valgrind heaptrack python3
# @args allocators
# @args sanitizers
# @args valgrind
# @args heaptrack
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
vendor openmpi4
build() { vendor_cc -Wl,--disable-new-dtags "$@" "$programs/ring.c"; }
build -o ring
build -o libring.so -shared -fPIC -Dmain=ring
call='import ctypes; ctypes.CDLL("./libring.so").ring()'

# on_weft COMMAND...: both ways to start it work. What they printed is left in `job` and `alone`.
on_weft() {
    mpirun -np 2 "$@" >job 2>&1 || fail "mpirun $*: $(<job)"
    expect 'rank 1 of 2: Weft in' cat job
    (eval "$(weft env)" && "$@" >alone 2>&1) || fail "$*: $(<alone)"
    expect 'rank 0 of 1: Weft in' cat alone
}

case $1 in
allocators)
    # Thread-local storage that is set up on first use would call this malloc again.
    echo '#include <stddef.h>
    void *__libc_malloc(size_t); __thread int calls;
    void *malloc(size_t size) { calls++; return __libc_malloc(size); }' |
        cc -x c - -shared -fPIC -o counting.so
    for allocator in libjemalloc.so.2 "$PWD/counting.so"; do
        LD_PRELOAD=$allocator on_weft ./ring
        LD_PRELOAD=$allocator on_weft /usr/bin/python3 -c "$call"
        expect 'rank 1 of 2: Weft in' mpirun -np 2 sh -c "LD_PRELOAD=$allocator ./ring"
    done
    # The allocator sees its settings, so nothing has started it before libc.
    LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=stats_print:true on_weft ./ring
    expect 'Begin jemalloc statistics' cat alone

    # A program with no MPI, and as much static thread-local storage in a library as rustc has.
    echo '__thread char large[65536]; char *get(void) { return large; }' |
        cc -x c - -shared -fPIC -ftls-model=initial-exec -o liblarge.so
    echo 'char *get(void); int main(void) { return *get(); }' | cc -x c - -o unrelated -L. -llarge -Wl,-rpath,"$PWD"
    eval "$(weft env)"
    ./unrelated
    # The tree's lib may be one that other software shares.
    [[ :$LD_LIBRARY_PATH: != *":$TEST_PREFIX/lib:"* ]] || fail "every program would search $TEST_PREFIX/lib"
    # It gets no library that it did not ask for, but for Weft's one.
    if ldd ./unrelated | grep -vE 'vdso|ld-linux|lib(large|c|dl|pthread|weft-preload)\.so'; then
        fail "weft env brings other libraries"
    fi
    ;;
sanitizers)
    for sanitizer in thread leak address; do
        build -o ring -fsanitize="$sanitizer"
        # gcc's runtimes cannot cope with as much address randomisation as some kernels have.
        on_weft setarch -R ./ring
        if grep Sanitizer job alone; then fail "-fsanitize=$sanitizer complains"; fi
    done
    ;;
valgrind)
    # A debug build branches on the unused half of a `Result`, to no effect.
    if grep -qa 'attempt to add with overflow' "$ours"; then
        printf '{\n debug\n Memcheck:Cond\n obj:*/libmpi.so.40\n}\n' >debug.supp
        export VALGRIND_OPTS=--suppressions=debug.supp
    fi
    on_weft valgrind --leak-check=full --error-exitcode=9 ./ring
    [[ $(cat job alone | grep -c 'ERROR SUMMARY: 0 errors') == 3 ]] || fail "$(cat job alone)"
    vendor_cc -o written "$programs/written_by_peers.c"
    mpirun -np 3 valgrind --quiet --error-exitcode=9 ./written
    ;;
heaptrack)
    on_weft heaptrack ./ring
    [[ $(cat job alone | grep -cE '^\s+allocations:\s+[1-9][0-9]') == 3 ]] || fail "$(cat job alone)"
    ;;
esac
