# For tests that build against the vendors: Debian's MPICH 4.0 and Open MPI 4.1, and PyPI's 5.0 of each.
# shellcheck disable=SC2034
programs=$TEST_ROOT/tests/system/programs

# vendor NAME: sets `include`, `library` (the vendor's file) and `ours` (Weft's in its place).
vendor() {
    local triple
    triple=$(cc -print-multiarch)
    case $1 in
    mpich4) include=/usr/include/$triple/mpich library=/usr/lib/$triple/libmpich.so.12 ;;
    mpich5) include=$TEST_MPICH5/include library=$TEST_MPICH5/lib/libmpi.so.12 ;;
    openmpi4) include=/usr/lib/$triple/openmpi/include library=/usr/lib/$triple/libmpi.so.40 ;;
    openmpi5) include=$TEST_OPENMPI5/include library=$TEST_OPENMPI5/lib/libmpi.so.40 ;;
    *) fail "no vendor is called $1" ;;
    esac
    ours=$TEST_PREFIX/lib/weft/${1%?}/libmpi.so.${library##*.}
}

# Compiles and links against the current vendor, with what MPI 3.0 removed.
vendor_cc() {
    cc -I"$include" -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 "$@" "$library" -Wl,-rpath,"${library%/*}" \
        -Wl,--allow-shlib-undefined
}

# Keeps a vendor's own MPI, run as one rank, off the network.
alone=(UCX_TLS=self FI_PROVIDER=tcp FI_TCP_IFACE=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self
    OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_oob_tcp_if_include=lo)
