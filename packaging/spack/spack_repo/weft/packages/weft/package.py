"""Builds the branch `main` of the clone that this file is in."""

import os
import re
from pathlib import Path
from types import ModuleType

from spack.package import (  # ty: ignore[import-not-found]
    EnvironmentModifications,
    Executable,
    HeaderList,
    LibraryList,
    Prefix,
    Spec,
    depends_on,
    find_headers,
    find_libraries,
    license,
    provides,
    version,
)
from spack_repo.builtin.build_systems.generic import (  # ty: ignore[import-not-found]
    Package,
)

WRAPPERS = {"CC": "mpicc", "CXX": "mpicxx", "FC": "mpifort", "F77": "mpif77"}


class Weft(Package):
    """An MPI for shared memory, TCP and RDMA, with the MPI 5.0 standard ABI."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    provides("mpi@:5.0")

    # libibverbs and libpmix are loaded at run time, and have to be the system's own.
    depends_on("c", type="build")
    depends_on("rust@1.95:", type="build")

    def install(self, spec: Spec, prefix: Prefix) -> None:
        Executable("cargo")("xtask", "install", "--prefix", prefix)

    @property
    def headers(self) -> HeaderList:
        return find_headers("mpi", self.prefix.include)

    @property
    def libs(self) -> LibraryList:
        return find_libraries("libmpi_abi", self.prefix.lib)

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.set("MPI_HOME", self.prefix)
        for language, wrapper in WRAPPERS.items():
            env.set(f"MPI{language}", self.prefix.bin.join(wrapper))
        if not os.path.exists(self.prefix.bin.weft):
            return
        commands = Executable(self.prefix.bin.weft)("env", "--module", output=str)
        for command, name, quoted in re.findall(r'(\S+) (\S+) "(.*)"', commands):
            value = re.sub(r"\\(.)", r"\1", quoted)
            if command == "setenv":
                env.set(name, value)
            elif command == "append-path":
                env.append_path(name, value)
            else:
                for entry in reversed(value.split(":")):
                    env.prepend_path(name, entry)

    def setup_dependent_build_environment(
        self, env: EnvironmentModifications, dependent_spec: Spec
    ) -> None:
        for language in ("cc", "cxx", "fc"):
            compiler = getattr(dependent_spec.package.module, f"spack_{language}", None)
            if compiler:
                env.set(f"WEFT_{language.upper()}", compiler)

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        for language, wrapper in WRAPPERS.items():
            setattr(self.spec, f"mpi{language.lower()}", self.prefix.bin.join(wrapper))
