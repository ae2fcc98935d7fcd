"""Where the emulator's files are on the host, and where the guest's are in its memory."""

import os
from pathlib import Path

# Guest physical addresses: the PVH start info, and the initial file system.
INFO = 0x800000
INITRD = 0x6000000

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = Path(os.environ.get("CI_TOOLS") or _CACHE / "kernels-tools").resolve() / "bochs"
ROOT = HOME / "root"
LIBRARIES = ROOT / "usr/lib/x86_64-linux-gnu"


def unpacked(program: str) -> list[str | Path]:
    """The command for a program under ROOT, whose C library may be newer than the host's."""
    search = f"{LIBRARIES}:{LIBRARIES}/pulseaudio"
    loader = LIBRARIES / "ld-linux-x86-64.so.2"
    return [loader, "--library-path", search, ROOT / "usr/bin" / program]
