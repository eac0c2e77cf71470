#!/bin/bash
# build-siw.sh KERNEL_RELEASE
# Debian's kernels have "CONFIG_RDMA_SIW is not set", so build siw.ko out of
# tree from Debian's own source and headers. Nothing is installed on the host.
set -euo pipefail
rel=$1
cache=${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-lab}
series=$(cut -d. -f1,2 <<<"$rel")
work=$cache/siw-$rel
mkdir -p "$work" && cd "$work"

# The headers package names its "common" and "kbuild" companions.
version=$(apt-cache show "linux-headers-$rel" | awk '/^Version:/ && !n++ {print $2}')
mapfile -t companions < <(apt-cache depends "linux-headers-$rel" | grep -oE 'linux-(headers-.*-common|kbuild-.*)')
apt-get -qq download "linux-headers-$rel" "${companions[@]}" "linux-source-$series=$version" 2>/dev/null
for deb in *.deb; do dpkg -x "$deb" x; done
tar -xf "x/usr/src/linux-source-$series.tar.xz" --strip-components=4 \
    "linux-source-$series/drivers/infiniband/sw/siw"

# The headers' Makefile includes an absolute /usr/src path: point it at our copy.
headers=$work/x/usr/src/linux-headers-$rel
sed -i "s| /usr/src/| $work/x/usr/src/|" "$headers/Makefile"
make -s -j2 -C "$headers" M="$work/siw" CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= modules
strip --strip-debug siw/siw.ko
install -D -m644 siw/siw.ko "$cache/kernels/$rel/lib/modules/$rel/extra/siw.ko"
depmod -b "$cache/kernels/$rel" "$rel"
cd / && rm -rf "$work"
