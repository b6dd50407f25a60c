"""Starts the gateway and the model servers on loopback. Run them under scripts/offline."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
MLSERVER = ROOT / "target" / "peer-mlserver" / "bin" / "mlserver"
NGINX = ROOT / "target" / "nginx" / "sbin" / "nginx"
TYPES = ["BOOL", "FP16", "BF16", "FP32", "FP64", "STRING"]
TYPES += [f"{sign}INT{bits}" for sign in ["", "U"] for bits in [8, 16, 32, 64]]


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Server(NamedTuple):
    address: str
    process: subprocess.Popen[str]
    flight: str = ""
    grpc: str = ""

    def url(self, scheme: str) -> str:
        return f"{scheme}://{self.grpc if scheme.startswith('grpc') else self.address}"

    def peak_mib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10

    def ask(self, route: str, body: bytes | None = None, **headers: str) -> Answer:
        connection = http.client.HTTPConnection(self.address, timeout=30)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", route, body, named)
        with connection.getresponse() as response:
            return Answer(response.status, response.headers, response.read())


@contextmanager
def running(command: list[str], environment: Mapping[str, str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **environment}
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def gateway(*options: str, profile: str = "debug", **environment: str) -> Iterator[Server]:
    program = str(ROOT / "target" / profile / "tensorwire-gateway")
    with running([program, "--listen", "0", "--log", "error", *options], environment) as process:
        assert process.stdout
        address = process.stdout.readline().split("//")[1].strip()
        flight = process.stdout.readline().split()[-1] if "--flight-listen" in options else ""
        grpc = process.stdout.readline().split()[2] if "--grpc-listen" in options else ""
        yield Server(address, process, flight, grpc.partition("//")[2])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def once_ready(server: Server, model: str) -> Server:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and server.process.poll() is None:
        with suppress(OSError):
            if server.ask(f"/v2/models/{model}/ready").status == 200:
                return server
        time.sleep(0.2)
    raise TimeoutError("the model server has not started")


def add_model(
    repository: Path, name: str, inputs: Mapping[str, str], dims: list[int], more: str = ""
) -> None:
    """It answers each input NAME with the output NAME_out."""
    (repository / name / "1").mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "triton_echo.py", repository / name / "1" / "model.py")
    lines = ['backend: "python"', more]
    for own, kind in inputs.items():
        form = f"data_type: TYPE_{kind} dims: {dims}"
        lines.append(f'input {{ name: "{own}" {form} optional: {len(inputs) > 1} }}')
        lines.append(f'output {{ name: "{own}_out" {form} }}')
    (repository / name / "config.pbtxt").write_text("\n".join(lines))


@contextmanager
def triton(
    folder: Path, *models: str, ports: tuple[int, int] | None = None, options: Sequence[str] = ()
) -> Iterator[Server]:
    """It loads the models that are named, or else all."""
    peer = ROOT / "target" / "peer-triton"
    [home] = peer.glob("lib/*/site-packages/pytriton/tritonserver")
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    stub = home / "python_backend_stubs" / version / "triton_python_backend_stub"
    if not (home / "backends" / "python" / stub.name).exists():
        shutil.copy(stub, home / "backends" / "python")
    for program in [home / "backends" / "python" / stub.name, home / "bin" / "tritonserver"]:
        os.chmod(program, 0o755)
    add_model(folder, "echo", {kind: kind for kind in TYPES}, [-1, -1])
    add_model(folder, "image", {"pixels": "FP32"}, [-1, -1, -1, -1])
    add_model(folder, "table", {"x": "INT64", "text": "STRING"}, [1], "max_batch_size: 4")
    add_model(folder, "raw", {"x": "FP32"}, [-1, 2], "max_batch_size: 4 dynamic_batching {}")
    add_model(folder, "sum", {"x": "INT64"}, [1], "max_batch_size: 8 sequence_batching {}")
    add_model(
        folder, "repeat", {"x": "INT64"}, [-1], "model_transaction_policy { decoupled: true }"
    )

    port, grpc_port = ports or (free_port(), free_port())
    command = [str(home / "bin" / "tritonserver"), f"--model-repository={folder}"]
    command += [f"--backend-directory={home / 'backends'}", "--http-address=127.0.0.1"]
    command += [f"--http-port={port}", f"--grpc-port={grpc_port}", "--grpc-address=127.0.0.1"]
    command += ["--allow-metrics=false", "--model-control-mode=explicit"]
    command += [f"--load-model={model}" for model in models or ["*"]]
    command += ["--exit-timeout-secs=2", "--log-info=false", *options]
    environment = {
        "PATH": f"{peer / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib",
    }
    regions = f"triton_{uuid.uuid4().hex}_"
    command += [f"--backend-config=python,shm-region-prefix-name={regions}"]
    try:
        with running(command, environment) as process:
            # It listens only once its models are loaded.
            server = Server(f"127.0.0.1:{port}", process, grpc=f"127.0.0.1:{grpc_port}")
            yield once_ready(server, models[0] if models else "echo")
    finally:
        # One that is killed leaves its shared memory behind.
        for region in Path("/dev/shm").glob(f"{regions}*"):
            region.unlink(missing_ok=True)


@contextmanager
def nginx(folder: Path, backend: str, settings: str) -> Iterator[str]:
    """A proxy before a gRPC server. It gives its URL."""
    port = free_port()
    kinds = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"]
    temporary = " ".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(f"""
        user root; daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; client_max_body_size 0; {temporary} {settings}
            server {{ listen 127.0.0.1:{port}; http2 on; location / {{ grpc_pass {backend}; }} }}
        }}
    """)
    with running([str(NGINX), "-e", "stderr", "-c", str(folder / "nginx.conf")], {}) as process:
        # It writes this file once it listens.
        while not (folder / "pid").exists():
            assert process.poll() is None
            time.sleep(0.05)
        yield f"grpc://127.0.0.1:{port}"


@contextmanager
def mlserver(folder: Path) -> Iterator[Server]:
    port, pixels = free_port(), {"name": "pixels", "datatype": "FP32", "shape": [-1] * 4}
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"metrics_endpoint": None, "parallel_workers": 0, "debug": False}
    model = {"name": "image", "implementation": "mlserver_echo.Echo", "inputs": [pixels]}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    shutil.copy(HERE / "mlserver_echo.py", folder)
    with running([str(MLSERVER), "start", str(folder)], {}) as process:
        yield once_ready(Server(f"127.0.0.1:{port}", process), "image")
