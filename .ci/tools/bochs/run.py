#!/usr/bin/env python3
"""Runs an x86-64 Linux program inside Bochs, on a CPU model that the host need not be.

The first run installs Bochs and a kernel under $CI_TOOLS. The guest has one CPU, no network, and
no files but the program and its shared libraries; it inherits the RUST_* and KERNELS_* variables.
The program's output and exit status come back. Status 124 is a timeout, and 125 a failure of the
emulator.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from guest import MEBIBYTES, write_memory
from install import ensure_installed
from layout import HOME, INFO, LIBRARIES, ROOT, unpacked

TIMED_OUT, EMULATOR_FAILED = 124, 125


def configuration(cpu: str) -> str:
    return f"""\
plugin_ctrl: speaker=0, parallel=0, gameport=0
display_library: term
memory: guest={MEBIBYTES}, host={MEBIBYTES}
cpu: model={cpu}, ips=200000000, reset_on_triple_fault=0, ignore_bad_msrs=1
clock: sync=none
romimage: file="{HOME}/rom"
vgaromimage: file="{ROOT}/usr/share/vgabios/vgabios.bin"
optramimage1: file=memory, address={INFO:#x}
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=file, dev=output
com3: enabled=1, mode=file, dev=status
sound: driver=dummy
log: log
panic: action=fatal
error: action=ignore
"""


def emulate(work: Path, seconds: float) -> bool:
    """Relays the program's output until the guest stops. False if it has not in time."""
    deadline = time.monotonic() + seconds
    with open(work / "stderr", "wb") as errors, open(work / "output", "rb") as output:
        bochs = subprocess.Popen(
            [*unpacked("bochs-bin"), "-q", "-f", "bochsrc"],
            cwd=work,
            env={"TERM": "vt100", "LTDL_LIBRARY_PATH": str(LIBRARIES / "bochs/plugins")},
            stdin=subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
        )
        try:
            while time.monotonic() < deadline:
                has_exited = bochs.poll() is not None
                sys.stdout.buffer.write(output.read())
                sys.stdout.flush()
                if has_exited or b"Kernel panic" in (work / "console").read_bytes():
                    return True
                time.sleep(0.05)
            return False
        finally:
            bochs.kill()
            bochs.wait()


def run(work: Path, cpu: str, seconds: float, command: list[str]) -> int:
    write_memory(work / "memory", command)
    (work / "bochsrc").write_text(configuration(cpu))
    for name in ("console", "output", "status", "log"):
        (work / name).touch()
    if not emulate(work, seconds):
        print(f"bochs: still running after {seconds:g} s", file=sys.stderr)
        return TIMED_OUT
    status = (work / "status").read_text().strip()
    if status.isdigit():
        return int(status)
    for name in ("stderr", "log", "console"):
        ending = (work / name).read_text(errors="replace")[-1500:]
        print(f"bochs: the end of {name}:\n{ending}", file=sys.stderr)
    return EMULATOR_FAILED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    models = "sapphire_rapids (default), arrow_lake, tigerlake, corei7_skylake_x, ..."
    parser.add_argument("--cpu", default="sapphire_rapids", help=models)
    parser.add_argument("--timeout", type=float, default=900, metavar="SECONDS")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not os.path.isfile(options.program):
        parser.error(f"no such program: {options.program}")

    # As an exception, a signal stops Bochs and removes the run's folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    ensure_installed()
    with tempfile.TemporaryDirectory(prefix="run-", dir=HOME) as work:
        return run(Path(work), options.cpu, options.timeout, [options.program, *options.arguments])


if __name__ == "__main__":
    sys.exit(main())
