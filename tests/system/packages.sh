# Each package installs outside the checkout, and runs jobs in each ABI.
# @debian binutils environment-modules g++ libmpich-dev libopenmpi-dev pkgconf python3-pip rpm
# @timeout 600
# @args tar
# @args wheel
# @args deb
# @args rpm

# The system's packages go into an overlay that only this script sees, and that ends with it.
if [[ $1 == deb || $1 == rpm ]] && (($# == 1)); then
    ((EUID == 0)) || skip "needs root, to install a package"
    unshare --mount true || skip "needs mount namespaces"
    BASH_ENV=$TEST_ROOT/tests/system/prelude.bash exec unshare --mount bash -euo pipefail "$0" "$1" alone
fi
enter_overlay() {
    mkdir layers
    mount -t tmpfs none layers
    for folder in /etc /usr /var; do
        mkdir -p "layers$folder"/{upper,work}
        mount -t overlay none "$folder" \
            -o "lowerdir=$folder,upperdir=$here/layers$folder/upper,workdir=$here/layers$folder/work"
    done
    PATH=/usr/sbin:/usr/bin
}

# shellcheck source=tests/system/installed.bash
source "$TEST_ROOT/tests/system/installed.bash"
package=$(cd "$TEST_ROOT" && umask 077 && cargo xtask package "$1" --installed "$TEST_PREFIX" --out "$here")

# newest_glibc TREE: the highest version that any symbol in the tree asks for, and at least 2.17.
newest_glibc() {
    {
        find "$1/bin/weft" "$1/lib" -type f \( -name weft -o -name 'lib*.so.*' -o -name 'libweft*.so' \) \
            -exec objdump -T {} + | grep -oP 'GLIBC_\K[0-9]+\.[0-9]+'
        echo 2.17
    } | sort -V | tail -n 1
}

# .ci/run tests a portable build, and says so with TEST_GLIBC.
glibc=${TEST_GLIBC-$(newest_glibc "$TEST_PREFIX")}

load_module() {
    local commands
    commands=$(modulecmd bash load "$1")
    eval "$commands"
}

case $1 in
tar)
    mkdir 'any where'
    tar -xf "$package" -C 'any where' --strip-components=1
    tree="$here/any where"
    expect "^$glibc$" newest_glibc "$tree"
    [[ -z $(find "$tree/"* ! -perm -o=r) ]] || fail "the umask got into the package"
    MODULEPATH=$tree/share/modulefiles load_module weft
    works "$tree"
    ;;
wheel)
    [[ $package == *-manylinux_${glibc/./_}_* ]] || fail "$package is not for glibc $glibc"
    python_works "$package"
    expect "^$glibc$" newest_glibc env
    env_pip uninstall --quiet --yes weft-mpi
    left=$(find env -name site-packages -prune -o -type f \( -name '*mpi*' -o -name '*weft*' \) -print)
    [[ -z $left ]] || fail "pip left $left"
    ;;
deb)
    enter_overlay
    before=$(readlink -f /usr/bin/mpi{run,cc})
    dpkg --no-triggers --install "$package"
    [[ $(readlink -f /usr/bin/mpi{run,cc}) == "$before" ]] || fail "it took another MPI's place"
    expect Weft mpirun.weft --version
    expect '^-I/usr/lib/weft/include' pkg-config --cflags weft
    update-alternatives --set mpi /usr/bin/mpicc.weft
    update-alternatives --set mpirun /usr/bin/mpirun.weft
    works /usr/lib/weft
    expect 'Start an MPI job' zcat /usr/share/man/man1/mpiexec.1.gz
    expect WEFT_TRANSPORTS cat /usr/share/man/man7/weft-settings.7
    dpkg --no-triggers --remove weft
    [[ $(readlink -f /usr/bin/mpi{run,cc}) == "$before" ]] || fail "the other MPI did not come back"
    [[ ! -e /usr/lib/weft ]] || fail "it left $(find /usr/lib/weft)"
    ;;
rpm)
    enter_overlay
    expect "^glibc >= $glibc$" rpm --dbpath "$here/rpms" --query --requires --package "$package"
    # Debian's glibc is not in rpm's database.
    rpm --dbpath "$here/rpms" --install --nodeps "$package"
    MODULEPATH=/usr/share/modulefiles load_module "mpi/weft-$(uname -m)"
    works /usr/lib64/weft
    rpm --dbpath "$here/rpms" --erase weft
    [[ ! -e /usr/lib64/weft ]] || fail "it left $(find /usr/lib64/weft)"
    ;;
esac
