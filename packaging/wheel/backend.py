"""The build backend that pip calls. Run as a script, it zips a staged folder into a wheel."""

import base64
import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: object = None,
) -> str:
    if shutil.which("cargo") is None:
        sys.exit("error: building Weft needs Rust's cargo, which is not in PATH")
    package = ["cargo", "xtask", "package", "wheel", "--native"]
    printed = subprocess.check_output([*package, "--out", wheel_directory], text=True)
    return Path(printed.splitlines()[-1]).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    identity = subprocess.check_output(["cargo", "pkgid", "weft-cli"], text=True)
    version = identity.strip().rpartition("#")[2]
    stem = f"weft_mpi-{version}"
    files = subprocess.check_output(["git", "ls-files", "-z"], text=True)
    metadata = f"Metadata-Version: 2.2\nName: weft-mpi\nVersion: {version}\n".encode()
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
        for name in filter(None, files.split("\0")):
            archive.add(name, f"{stem}/{name}")
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return f"{stem}.tar.gz"


def pack(folder: Path, wheel: Path) -> None:
    (info,) = folder.glob("*.dist-info")
    record = ""
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            name, data = file.relative_to(folder), file.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest())
            record += f"{name},sha256={digest.decode().rstrip('=')},{len(data)}\n"
            archive.write(file, name)
        archive.writestr(f"{info.name}/RECORD", f"{record}{info.name}/RECORD,,\n")


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
