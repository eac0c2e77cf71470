# Weft has every library and symbol that the main MPI-using libraries take from their own MPI.
# @debian libmpich-dev libopenmpi-dev jq
# @unpack libpetsc-real3.18 libslepc-real3.18 libhypre-2.26.0 libmumps-5.5 libmumps-ptscotch-5.5
# @unpack libsuperlu-dist8 libscalapack-openmpi2.2 libscalapack-mpich2.2 libparpack2 libelpa19
# @unpack libhdf5-openmpi-103-1 libhdf5-openmpi-fortran-102 libhdf5-mpich-103-1 libhdf5-mpich-fortran-102
# @unpack libnetcdf-mpi-19 libnetcdf-pnetcdf-19 libpnetcdf0d libadios-bin libfftw3-mpi3 libptscotch-7.0
# @unpack libtrilinos-teuchos-13.2 libtrilinos-epetra-13.2 libtrilinos-tpetra-13.2 libtrilinos-zoltan-13.2
# @unpack libtrilinos-ml-13.2 libtrilinos-muelu-13.2 libboost-mpi1.74.0 libboost-mpi1.81.0
# @unpack libsundials-nvecparallel-mpi6 libp4est-2.2 libp4est-sc-2.2 libdolfinx-real0.5 libcombblas1.16.0
# @unpack libcaf-openmpi-3 libcaf-mpich-3 python3-mpi4py python3-petsc4py-real3.18
# @conda petsc adios2 libraries
# @timeout 300
# @args debian
# @args mpich
# @args openmpi
export LC_ALL=C
defined() { nm -D --defined-only --format=just-symbols "$@" | sort -u; }

# check VENDOR LIBRARY...: each binary that standard input names, unless it is another vendor's, finds
# in Weft all that it would find in this vendor's libraries.
check() {
    local ours=$TEST_PREFIX/lib/weft/$1 file name
    defined "${@:2}" >theirs
    defined "$ours"/libmpi.so.?? | comm -23 theirs - >lacking
    printf '%s\n' "${@:2}" | sed 's|.*/||' >libraries
    while read -r file; do
        objdump -p "$file" 2>/dev/null | awk '$1 == "NEEDED" {print $2}' >all || continue
        # Some, such as FFTW's, name no MPI and use the program's.
        grep -xFf libraries all >needed || ! grep -q ^libmpi all || continue
        nm -D --undefined-only "$file" >imports
        [[ $1 == openmpi ]] || ! grep -q ' ompi_' imports || continue
        echo "$1 ${file##*/}" >>checked
        while read -r name; do [[ -e $ours/$name ]] || echo "$file needs $name"; done <needed
        awk -v file="$file" 'NR == FNR {lacking[$1]; next} $2 in lacking {print file " imports " $2}' lacking imports
    done >>missing
}

# has VENDOR NAME...: the check has seen these libraries.
has() {
    local name
    for name in "${@:2}"; do grep -q "^$1 $name" checked || fail "$name was not checked for $1"; done
}

if [[ $1 == debian ]]; then
    IFS=: read -ra folders <<<"$TEST_UNPACKED"
    find "${folders[@]}" -type f \( -name '*.so*' -o -executable \) >files
    system=/usr/lib/$(cc -print-multiarch)
    check mpich "$system"/libmpich{,fort,cxx}.so.12 <files
    check openmpi "$system"/lib{mpi,mpi_cxx,mpi_mpifh,mpi_usempif08,open-pal,open-rte}.so.40 <files
    has mpich libscalapack libhdf5 libcaf
    has openmpi libpetsc libdmumps libtrilinos_tpetra libsundials libboost_mpi MPI.cpython
else
    for prefix in "$TEST_PETSC" "$TEST_ADIOS2" "$TEST_LIBRARIES"; do
        jq -r --arg mpi "$1" --arg top "$prefix/" 'select(any(.depends[]; split(" ")[0] == $mpi)) |
            .files[] | select(test("^bin/|\\.so")) | $top + .' "$prefix"/conda-meta/*.json >files
        mapfile -t theirs < <(find "$prefix/lib" -maxdepth 1 -regex '.*/lib\(mpi[^/]*\|open-pal\)\.so\.[0-9]+' ! -name '*_abi*')
        check "$1" "${theirs[@]}" <files
    done
    has "$1" libpetsc libslepc libHYPRE libdmumps libsuperlu_dist libscalapack libhdf5 libnetcdf libpnetcdf \
        libadios2 libfftw3_mpi libparmetis libptscotch libboost_mpi libelpa MPI.cpython
fi
[[ ! -s missing ]] || fail "$(cat missing)"
