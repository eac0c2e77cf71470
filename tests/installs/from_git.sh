# cargo and pip each build the checkout's last commit from a git URL.
# @debian g++ libmpich-dev libopenmpi-dev python3-pip
# @timeout 7200
# @args cargo
# @args pip
# shellcheck source=tests/system/installed.bash
source "$TEST_ROOT/tests/system/installed.bash"
# This comes from the cargo that runs the tests, and a user does not have it.
unset BUILD_WEFT_WITHOUT_TREE

case $1 in
cargo)
    cargo install --quiet --locked --root root --git "file://$TEST_ROOT" weft-cli
    PATH=$here/root/bin:$PATH
    works "$here/root/libexec/weft"
    expect 'Start an MPI job' cat root/libexec/weft/share/man/man1/mpirun.1
    ;;
pip) python_works --no-cache-dir "git+file://$TEST_ROOT" ;;
esac
