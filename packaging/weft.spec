# Wraps the tree that `cargo xtask package` has staged, in a format that CentOS 7 can read.
%global _binary_payload w6.gzdio
%global _build_id_links none
%global __os_install_post %{nil}
%global debug_package %{nil}
%global tree /usr/lib64/weft

Name: weft
Version: @VERSION@
Release: 1
Summary: @SUMMARY@
License: @LICENSE@
# Otherwise it would provide libmpi.so.40, and take Open MPI's place as a dependency.
AutoReqProv: no
Requires: glibc >= @GLIBC@, libgcc

%description
An MPI 5.0 library, with mpirun, the compiler wrappers and a doctor for the
network. Programs that were built for Open MPI or MPICH run on it unchanged.

%install
cp -a "%{stage}/." "%{buildroot}"

%post
# Spares each user from compiling the Fortran modules.
if command -v gfortran >/dev/null; then
    %{tree}/bin/mpifort -showme:compile >/dev/null || true
fi

%preun
if [ "$1" = 0 ]; then
    rm -rf %{tree}/lib/weft/fortran/modules-* %{tree}/lib/weft/fortran/gfortran
fi

%files
%defattr(-,root,root,-)
%{tree}
/etc/modulefiles/mpi/*
/usr/bin/weft
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/man/man?/*
/usr/share/modulefiles/mpi/*
/usr/share/pkgconfig/*
/usr/share/zsh/site-functions/*
