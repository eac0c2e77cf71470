# Runs its arguments where the kernel hands programs for aarch64 to QEMU.
# shellcheck shell=bash
set -euo pipefail
formats=/proc/sys/fs/binfmt_misc

# Since Linux 6.7 a user namespace has formats of its own, so the host's stay as they are.
if [[ ! -e $formats/qemu-aarch64 ]]; then
    [[ ${TEST_OWN_FORMATS:-} ]] ||
        TEST_OWN_FORMATS=1 exec unshare --user --map-root-user --mount bash "$0" "$@"
    mount -t binfmt_misc none $formats || {
        echo "needs Linux 6.7, or QEMU registered with binfmt_misc" >&2
        exit 1
    }
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >$formats/register
fi
exec "$@"
