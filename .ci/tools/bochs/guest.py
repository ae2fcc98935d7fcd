"""Builds the memory image that the guest boots from: the kernel, its start info and the files."""

import os
import re
import shutil
import struct
import subprocess
from collections.abc import Iterable
from pathlib import Path

from layout import HOME, INFO, INITRD

MEBIBYTES = 512
FORWARDED_VARIABLES = re.compile(r"(RUST|KERNELS)_.*")
KERNEL_ARGUMENTS = (
    "console=ttyS0,115200 quiet acpi=off pci=off noapic nolapic nosmp mitigations=off nokaslr "
    "lpj=400000 tsc_early_khz=200000 tsc=reliable cryptomgr.notests audit=0 init_on_alloc=0 "
    # AMX_TILE: with it, the kernel panics in xsetbv on sapphire_rapids.
    "clearcpuid=600"
)


def write_memory(path: Path, command: list[str]) -> None:
    initrd = cpio(files(command))
    shutil.copyfile(HOME / "memory", path)
    with open(path, "r+b") as memory:
        memory.write(start_info(len(initrd)))
        memory.seek(INITRD - INFO)
        memory.write(initrd)


def files(command: list[str]) -> dict[str, bytes]:
    """The program with its shared libraries, arguments and environment, by guest path."""
    linked = subprocess.run(["ldd", command[0]], capture_output=True, text=True, check=False)
    libraries = [os.path.normpath(path) for path in re.findall(r"(/\S+) \(0x", linked.stdout)]
    folders = sorted({os.path.dirname(path) for path in libraries})
    variables = {k: v for k, v in os.environ.items() if FORWARDED_VARIABLES.fullmatch(k)}
    variables["LD_LIBRARY_PATH"] = ":".join(folders)
    return {
        **{path: Path(path).read_bytes() for path in libraries},
        "/program": Path(command[0]).read_bytes(),
        "/init": (HOME / "init").read_bytes(),
        "/argv": terminated(command),
        "/envp": terminated(f"{name}={value}" for name, value in variables.items()),
    }


def terminated(strings: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(string) + b"\0" for string in strings)


def cpio(contents: dict[str, bytes]) -> bytes:
    """An archive in the "newc" format."""
    folders = [str(folder) for path in contents for folder in reversed(Path(path).parents)]
    entries = dict.fromkeys([*folders, "/dev", "/proc", "/sys", "/tmp"], (0o40777, b""))
    entries |= {path: (0o100755, data) for path, data in contents.items()}
    entries["TRAILER!!!"] = (0, b"")
    archive = bytearray()
    for inode, (path, (mode, data)) in enumerate(entries.items(), 1):
        name = terminated([path.lstrip("/") or "."])
        fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
        header = b"070701" + b"".join(b"%08x" % field for field in fields)
        for part in (header + name, data):
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)


def start_info(initrd_size: int) -> bytes:
    """Xen's `hvm_start_info`, then the module list, memory map and command line it points at."""
    modules, memory_map, arguments = INFO + 64, INFO + 128, INFO + 256
    header = struct.pack("<4I4Q2I", 0x336EC578, 1, 0, 1, modules, arguments, 0, memory_map, 2, 0)
    initrd = struct.pack("<4Q", INITRD, initrd_size, 0, 0)
    low = struct.pack("<2Q2I", 0, 0x9F000, 1, 0)
    high = struct.pack("<2Q2I", 1 << 20, (MEBIBYTES - 1) << 20, 1, 0)
    tables = header.ljust(64, b"\0") + initrd.ljust(64, b"\0") + (low + high).ljust(128, b"\0")
    return tables + KERNEL_ARGUMENTS.encode()
