"""Puts a bounded load of good, damaged and half-sent requests on the example, on loopback.

usage: scripts/peers python scripts/measure_gateway.py
"""

import http.client
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from measuring import RELEASE, memory_mib, message, noise

CLIENTS, ROUNDS = 8, 1000
HEADERS = {"Content-Type": "application/x-arrow-tensor", "Accept": "application/x-compact"}
ARRAY = noise(128, 128)
ROW_MAJOR, COLUMN_MAJOR = message(ARRAY), message(ARRAY.copy(order="F"))
EXPECTED = bytes([1, 2, 128, 128]) + ARRAY.tobytes()
DAMAGED = ROW_MAJOR[:8] + b"\xff" * 4 + ROW_MAJOR[12:]
WHOLE_REQUESTS = [ROW_MAJOR] * 4 + [COLUMN_MAJOR] * 4 + [DAMAGED]


def is_answered(connection: http.client.HTTPConnection, body: bytes) -> bool:
    connection.request("POST", "/convert", body, HEADERS)
    response = connection.getresponse()
    answer = response.status, response.read()
    return answer[0] == 400 if body is DAMAGED else answer == (200, EXPECTED)


def is_half_answered(address: str) -> bool:
    connection = http.client.HTTPConnection(address, timeout=20)
    headers = {**HEADERS, "Content-Length": str(len(ROW_MAJOR))}
    connection.request("POST", "/convert", ROW_MAJOR[: len(ROW_MAJOR) // 2], headers)
    connection.sock.shutdown(socket.SHUT_WR)
    status = connection.getresponse().status
    connection.close()
    return status == 400


def count_wrong(address: str) -> int:
    """A missing answer raises."""
    connection, wrong = http.client.HTTPConnection(address, timeout=20), 0
    for _ in range(ROUNDS):
        wrong += sum(not is_answered(connection, body) for body in WHOLE_REQUESTS)
        wrong += not is_half_answered(address)
    return wrong


def main() -> None:
    command = [str(RELEASE / "examples" / "gateway"), "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().split("/")[2]
            start = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as clients:
                wrong = sum(clients.map(count_wrong, [address] * CLIENTS))
            seconds, peak = time.perf_counter() - start, memory_mib(server.pid, "VmHWM")
        finally:
            server.terminate()
    requests = CLIENTS * ROUNDS * (len(WHOLE_REQUESTS) + 1)
    rate = requests / seconds
    print(f"{requests} requests, {rate:.0f} a second, peak {peak:.1f} MiB, {wrong} wrong")


if __name__ == "__main__":
    main()
