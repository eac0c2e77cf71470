# The tests that Debian ships for ScaLAPACK, its PBLAS and its BLACS, by family and by precision.
# @debian scalapack-mpi-test
# @timeout 900
# @args openmpi d
# @args openmpi s
# @args openmpi c
# @args openmpi z
# @args openmpi blacs
# @args mpich d
# @args mpich s
# @args mpich c
# @args mpich z
# @args mpich blacs
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
tests=/usr/lib/$(cc -print-multiarch)/scalapack/$1-tests
cp -L "$tests"/{,PBLAS/,BLACS/}*.dat .

# The programs exit with 0 whatever they find, so their reports decide.
verdicts() { grep -vE 'THRESH|PASSED +FAILED' report; }
if [[ $2 == blacs ]]; then
    for program in "$tests"/BLACS/x?btest; do
        # Its last test is of BLACS_ABORT, which ends the job.
        if on_weft 4 "$program" >report 2>errors; then fail "$program did not abort"; fi
        cat errors >>report
        expect 'MPI_Abort' cat report
        # Five types for each of two kinds of transfer, and four for each of three reductions.
        (($(grep -cE 'TESTS.*(PASSED| 0 FAILED)' report) == 22)) || fail "$program: $(tail -30 report)"
        if grep -E '[1-9][0-9]* FAILED' report; then fail "$program failed"; fi
    done
    exit
fi
for program in "$tests/x$2"* "$tests/PBLAS/$2"pb?tst; do
    started=$SECONDS attempt=1
    until on_weft 4 "$program" >report 2>errors; do
        # In ScaLAPACK 2.2.1, PSLACON branches on a variable that was never set, so this program's
        # ranks often part ways. Weft then ends the job, where Open MPI hangs.
        if [[ $program != */xsllt ]] || ((attempt++ == 20)) ||
            ! grep -qE 'deadlocked|MPI_Bcast: |check: the ranks of a' errors; then
            fail "$program: $(tail report errors)"
        fi
    done
    if verdicts | grep -E 'FAILED|Failed|has failed|[1-9][0-9]* +tests completed and failed'; then
        fail "$program failed"
    fi
    expect 'PASSED|Passed|[1-9][0-9]* +tests completed and passed' verdicts
    echo "${program##*/} passed in $((SECONDS - started)) s, at attempt $attempt"
done
