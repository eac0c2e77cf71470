# A job whose ranks crash gets one backtrace, and they die as they would have without it.
# @debian binutils gdb gfortran python3
# @timeout 240
# shellcheck source=tests/system/buggy.bash
source "$TEST_ROOT/tests/system/buggy.bash"

# ends STATUS COMMAND...: leaves the output in `out`.
ends() {
    local expected=$1 status=0
    shift
    timeout 60 "$@" >out 2>&1 || status=$?
    ((status == expected)) || fail "$* exited with $status: $(<out)"
}
has_no_backtrace() { if grep ' crashed with ' out; then fail "Weft has printed a backtrace: $(<out)"; fi; }

ends 139 mpirun -np 2 ./buggy store
shows out '^rank 1 on .* crashed with signal 11 \(SIGSEGV\) at address 0x0:$' "$(at store 'the store')" \
    "$(at main 'the call')" '^error: rank 1 on .* was killed by signal 11'
ends 139 mpirun -np 8 ./buggy all
has_one_backtrace out
ends 139 mpirun -np 2 sh -c './buggy thread; exit'
shows out "$(at store 'the store')" '^  store_on_thread at '
(ulimit -s 1024 && ends 139 mpirun -np 2 ./buggy overflow)
shows out "$(at recurse 'the recursion') \([0-9]+ times\)$"
ends 134 mpirun -np 2 ./buggy heap
shows out 'crashed with signal 6 \(SIGABRT\):$' "$(at ruin_heap 'the free')"
ends 139 mpirun -np 2 ./buggy wild_call
shows out '^  0x0$' "$(at main 'the wild call')"
ends 139 mpirun -np 2 ./buggy buffer
shows out 'at address 0x[89ab]:$' "$(at main 'the send')"

# With no launcher. The core dump shows the fault, and not the handler.
(ulimit -Sc hard && ends 139 ./buggy store)
shows out '^the program crashed with signal 11' "$(at store 'the store')"
if [[ $(</proc/sys/kernel/core_pattern) == core && $(ulimit -Hc) == unlimited ]]; then
    expect '^#0 .* store ' gdb -nx -batch -ex backtrace ./buggy core*
    rm core*
fi

# Debug information in a file of its own, and then none.
objcopy --only-keep-debug buggy buggy.debug
objcopy --strip-debug --add-gnu-debuglink=buggy.debug buggy bare
ends 139 mpirun -np 2 ./bare store
shows out "$(at store 'the store')"
rm buggy.debug
ends 139 mpirun -np 2 ./bare store
shows out '^  store in bare$' '^  main in bare$'

# A process that a rank has forked is no rank.
ends 0 mpirun -np 2 ./buggy fork
has_no_backtrace

# The handlers of the program and of its runtime stay.
ends 42 mpirun -np 2 ./buggy handled
has_no_backtrace
printf '%s\n' 'integer, pointer :: p => null()' 'call MPI_Init(i)' 'p = 1' 'end' >fault.f90
mpifort -g -o fault fault.f90
ends 139 mpirun -np 1 ./fault
shows out '^Program received signal SIGSEGV'
has_no_backtrace
ends 139 mpirun -np 1 /usr/bin/python3 -X faulthandler -c \
    "import ctypes; ctypes.CDLL('$TEST_PREFIX/lib/libmpi_abi.so.1').MPI_Init(None, None); ctypes.string_at(0)"
shows out '^Fatal Python error: Segmentation fault'
has_no_backtrace
mpicc -g -fsanitize=thread -o sanitized "$buggy_source"
ends 66 mpirun -np 1 setarch -R ./sanitized store
shows out 'ThreadSanitizer: SEGV'
has_no_backtrace
