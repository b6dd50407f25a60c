"""Servers on loopback that note what they are asked, and fail as a test tells them."""

import hashlib
import http.client
import http.server
import re
import threading
import time
from html import escape
from urllib.parse import parse_qsl, unquote, urlsplit


def error(code, message=""):
    return f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent, self.lock = [], 0, threading.Lock()
        self.under_way = self.most_under_way = 0
        # It gives a status, a status with headers and a body or none, "cut", "lost" or "trickle".
        self.fault = lambda request: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        """Clients hang up on what they no longer need."""

    def reset(self):
        self.requests, self.sent, self.most_under_way = [], 0, 0


class Request:
    def __init__(self, exchange, number):
        self.method, self.target, self.headers = exchange.command, exchange.path, exchange.headers
        self.body = exchange.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.number = number


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, request = self.server, Request(self, 0)
        with server.lock:
            request.number = len(server.requests)
            server.requests.append(request)
            server.under_way += 1
            server.most_under_way = max(server.most_under_way, server.under_way)
        fault = server.fault(request)
        if isinstance(fault, int | tuple):
            status, headers, *own = fault if isinstance(fault, tuple) else (fault, {})
            body = own[0] if own else error("Fault", request.target)
        else:
            status, headers, body = server.answer(request)
        with server.lock:
            server.under_way -= 1
            server.sent += len(body) // 2 if fault == "cut" else len(body)
        if fault == "lost":
            self.close_connection = True
            return
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.close_connection = fault == "cut" or headers.get("Content-Length", 0) is None
        if fault == "trickle":
            for byte in body[:12]:
                self.wfile.write(bytes([byte]))
                time.sleep(1)
            body = body[12:]
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET


class Relay(Server):
    """Passes requests on as they are, so that their signatures hold."""

    def __init__(self, url):
        super().__init__()
        self.behind = urlsplit(url).netloc

    def answer(self, request):
        connection = http.client.HTTPConnection(self.behind)
        connection.request(request.method, request.target, request.body, dict(request.headers))
        with connection.getresponse() as answer:
            headers = {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
            return answer.status, headers, answer.read()


def tag_of(data):
    return f'"{hashlib.sha1(data[:999]).hexdigest()}"'


class Web(Server):
    """Serves `files`, and refuses HEAD as a signed URL does."""

    def __init__(self):
        super().__init__()
        self.files, self.has_ranges, self.has_tags, self.has_lengths = {}, True, True, True

    def answer(self, request):
        data = self.files.get(unquote(urlsplit(request.target).path[1:]))
        if data is None or request.method != "GET":
            return 404 if data is None else 403, {}, b""
        headers = {"ETag": tag_of(data) if self.has_tags else None}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if not (asked and self.has_ranges):
            return 200, headers | ({} if self.has_lengths else {"Content-Length": None}), data
        start, last = int(asked[1]), min(int(asked[2]), len(data) - 1)
        if start > last:
            return 416, {}, b""
        headers["Content-Range"] = f"bytes {start}-{last}/{len(data)}"
        return 206, headers, data[start : last + 1]


class Bucket(Web):
    """Enough of an object store for what MinIO won't do. It lists the `files` below `one/`."""

    def answer(self, request):
        target = urlsplit(request.target)
        query = dict(parse_qsl(target.query))
        if request.method == "PUT":
            self.files[unquote(target.path[1:])] = request.body
            return 200, {"ETag": tag_of(request.body)}, b""
        if "list-type" in query:
            entries = set(self.entries(query.get("prefix", ""), "delimiter" in query))
            return 200, {}, f"<List>{''.join(sorted(entries))}</List>".encode()
        status, headers, body = super().answer(request)
        return status, headers | {"Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}, body

    def entries(self, prefix, is_shallow):
        for path, data in self.files.items():
            if path.startswith(f"one/{prefix}"):
                key = path.removeprefix("one/")
                end = key.find("/", len(prefix)) + 1
                if is_shallow and end:
                    yield f"<CommonPrefixes><Prefix>{escape(key[:end])}</Prefix></CommonPrefixes>"
                else:
                    yield (
                        f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size>"
                        f"<LastModified>2020-01-01T00:00:00Z</LastModified>"
                        f"<ETag>{tag_of(data)}</ETag></Contents>"
                    )
