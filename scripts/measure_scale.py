"""Measures a long stream through a pipe, and converts one tensor of over 4 GiB.

usage: scripts/peers python scripts/measure_scale.py     (needs 14 GiB of temporary disk)
"""

import hashlib
import json
import subprocess
import tempfile
import threading
from pathlib import Path

from measuring import GIB, MIB, TENSORWIRE, memory_mib, message, noise, write_message


def through_pipe(gibibytes: int) -> None:
    array, count = noise(512, 512), gibibytes * GIB // MIB
    sent, expected = message(array), b"\1\2\xfd\2\0\xfd\2\0" + array.tobytes()
    command = [TENSORWIRE, "convert", "-", "-o", "-", "--to", "compact"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        stdin, stdout = child.stdin, child.stdout
        assert stdin and stdout

        def send() -> None:
            stdin.writelines(sent for _ in range(count))
            stdin.flush()

        threading.Thread(target=send).start()
        wrong = sum(stdout.read(len(expected)) != expected for _ in range(count))
        peak = memory_mib(child.pid, "VmHWM")
    print(f"{gibibytes} GiB of 1 MiB tensors through a pipe: peak {peak:.1f} MiB, {wrong} wrong")


def one_large_tensor() -> None:
    array = noise(33_000, 35_000)
    digests = {hashlib.sha256(array.data).hexdigest()}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ["in.tensor", "between.compact", "back.tensor"]]
        write_message(array, paths[0])
        for source, target in zip(paths, paths[1:], strict=False):
            subprocess.run([TENSORWIRE, "convert", source, "-o", target], check=True)
        listing = subprocess.check_output([TENSORWIRE, "inspect", "--json", "--digest", *paths])
    digests |= {json.loads(line)["sha256"] for line in listing.splitlines()}
    verdict = "equal to numpy's" if len(digests) == 1 else "DIFFERENT"
    print(f"{array.nbytes / GIB:.1f} GiB to compact and back: the digests are {verdict}")


if __name__ == "__main__":
    through_pipe(1)
    through_pipe(10)
    one_large_tensor()
