"""The command on a terminal and under signals, which Python's standard library can set up."""

import os
import pty
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BUILT, noise, saved

FROM_PIPE = [BUILT / "tensorwire", "convert", "-", "--from", "compact", "-o", "out.tensor"]
MEBIBYTE = b"\7\1\xfe\0\x10\0\0" + bytes(1 << 20)


def heed_signals():
    for ignored in [signal.SIGINT, signal.SIGHUP, signal.SIGQUIT]:
        signal.signal(ignored, signal.SIG_DFL)


def test_binary_output_is_not_written_to_a_terminal():
    _, terminal = pty.openpty()
    command = [BUILT / "tensorwire", "convert", saved(noise("u1", 2)), "-o", "-", "--to", "npy"]
    done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "terminal" in done.stderr


@pytest.mark.parametrize("on_terminal", [True, False])
def test_long_work_shows_progress_only_on_a_terminal(on_terminal):
    screen, stderr = pty.openpty() if on_terminal else os.pipe()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        FROM_PIPE, stdin=subprocess.PIPE, stderr=stderr, env=environment
    ) as child:
        for _ in range(4):
            child.stdin.write(MEBIBYTE)
            time.sleep(0.3)
    os.write(stderr, b"end")
    assert (b"MiB" in os.read(screen, 1 << 16)) == on_terminal


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_the_output_as_it_was(number):
    Path("out.tensor").write_text("old")
    with subprocess.Popen(FROM_PIPE, stdin=subprocess.PIPE, preexec_fn=heed_signals) as child:
        child.stdin.write(MEBIBYTE * 2)
        child.stdin.flush()
        child.send_signal(number)
        assert child.wait() in (128 + number, -number)
    assert Path("out.tensor").read_text() == "old"
    assert len(os.listdir()) == (2 if number == signal.SIGKILL else 1)


def test_running_out_of_room_leaves_no_file():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = subprocess.run(
        FROM_PIPE, input=MEBIBYTE, capture_output=True, preexec_fn=limit_file_size
    )
    assert (done.returncode, os.listdir()) == (1, [])
    assert done.stderr.startswith(b"error: out.tensor")


def test_ctrl_c_on_a_pipeline_keeps_the_old_output():
    """The producer dies first, and its end looks clean."""
    Path("out.tensor").write_text("old")
    for _ in range(20):
        with subprocess.Popen(
            ["cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
            preexec_fn=heed_signals,
        ) as producer:
            group = {"process_group": producer.pid, "preexec_fn": heed_signals}
            with subprocess.Popen(FROM_PIPE, stdin=producer.stdout, **group):
                producer.stdin.write(MEBIBYTE)
                producer.stdin.flush()
                time.sleep(0.05)
                os.killpg(producer.pid, signal.SIGINT)
        assert (os.listdir(), Path("out.tensor").read_text()) == (["out.tensor"], "old")
