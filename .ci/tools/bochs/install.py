"""Unpacks Bochs and a Linux kernel from Debian, and builds the guest's ROM and first process."""

import fcntl
import hashlib
import lzma
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from layout import HOME, INFO, INITRD, ROOT, unpacked

# Bochs 3.0. The 2.7 of Debian 12 has no CPU model with BF16 or AVX-VNNI.
SUITE = "trixie"
PACKAGES = ["bochs", "bochs-term", "bochsbios", "vgabios", "lz4", "zstd"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SOURCES = Path(__file__).resolve().parent

PT_LOAD, PT_NOTE = 1, 4
PVH_ENTRY_NOTE = b"\x12\0\0\0Xen\0"


def ensure_installed() -> None:
    """Installs under HOME, unless these same sources already have."""
    inputs = b"".join((SOURCES / name).read_bytes() for name in ("install.py", "rom.S", "init.c"))
    stamp = HOME / f"installed-{hashlib.sha256(inputs).hexdigest()[:12]}"
    HOME.mkdir(parents=True, exist_ok=True)
    with open(HOME / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            unpack_packages()
            build_guest()
            stamp.touch()


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout


def unpack_packages() -> None:
    """Uses apt with a state of its own, so that nothing is installed on the host."""
    state = HOME / "apt"
    archives = state / "archives"
    for folder in (state, ROOT):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in (state / "lists/partial", archives / "partial", ROOT):
        folder.mkdir(parents=True)

    query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = output_of("apt-get", *query).split()
    if not mirrors:
        sys.exit("bochs: apt knows no Debian mirror; run `apt-get update` on a Debian host")
    source = f"deb [arch=amd64 signed-by={KEYRING}] {mirrors[0]} {SUITE} main\n"
    (state / "sources.list").write_text(source)
    (state / "status").touch()
    options = [
        f"-oDir::Etc::SourceList={state}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::Cache={state}",
        f"-oDir::State::Lists={state}/lists",
        f"-oDir::State::status={state}/status",
        "-oDebug::NoLocking=1",
    ]

    output_of("apt-get", *options, "update")
    output_of("apt-get", *options, "install", "-dy", "--no-install-recommends", *PACKAGES)
    depends = output_of("apt-cache", *options, "depends", "linux-image-cloud-amd64")
    kernel = re.findall(r"Depends: (linux-image\S+)", depends)[0]
    output_of("apt-get", *options, "download", kernel, cwd=archives)
    for package in archives.glob("*.deb"):
        output_of("dpkg-deb", "--extract", package, ROOT)
    shutil.rmtree(state)
    shutil.rmtree(ROOT / "usr/lib/modules", ignore_errors=True)


def build_guest() -> None:
    entry = flatten(decompress(next(ROOT.glob("boot/vmlinuz-*")).read_bytes()))
    addresses = [f"-DINFO={INFO}", f"-DINITRD={INITRD}", f"-DENTRY={entry}"]
    raw = ["-nostdlib", "-static", "-Wl,--build-id=none,-Ttext=0,-e,0,--oformat=binary"]
    rom = ["-fno-dollars-in-identifiers", *addresses, *raw]
    output_of("gcc", *rom, "-o", HOME / "rom", SOURCES / "rom.S")
    strict = ["-Wall", "-Wextra", "-Werror"]
    output_of("gcc", "-O2", "-s", "-static", *strict, "-o", HOME / "init", SOURCES / "init.c")


def decompress(bzimage: bytes) -> bytes:
    """The kernel's ELF file. Left to the guest, this would take most of a minute."""
    setup_sectors = bzimage[0x1F1]
    offset, size = struct.unpack_from("<II", bzimage, 0x248)
    payload = bzimage[(setup_sectors + 1) * 512 + offset :][: size - 4]
    if payload.startswith(b"\xfd7zXZ"):
        return lzma.LZMADecompressor().decompress(payload)
    tool = "lz4" if payload.startswith(b"\x02\x21\x4c\x18") else "zstd"
    command = [*unpacked(tool), "-dc"]
    return subprocess.run(command, input=payload, stdout=subprocess.PIPE, check=True).stdout


def flatten(elf: bytes) -> int:
    """Writes the guest's memory from INFO up, with the kernel in place. Returns its PVH entry."""
    (table,), (count,) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<H", elf, 56)
    notes = b""
    with open(HOME / "memory", "wb") as memory:
        for index in range(count):
            header = struct.unpack_from("<IIQQQQ", elf, table + 56 * index)
            kind, _, offset, _, address, size = header
            if kind == PT_LOAD:
                memory.seek(address - INFO)
                memory.write(elf[offset : offset + size])
            elif kind == PT_NOTE:
                notes += elf[offset : offset + size]
    at = notes.index(PVH_ENTRY_NOTE) + len(PVH_ENTRY_NOTE)
    return int.from_bytes(notes[at : at + 4], "little")


if __name__ == "__main__":
    ensure_installed()
