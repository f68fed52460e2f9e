"""Video servers on loopback. Each frame that they send shows its number."""

import base64
import io
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import pytest
from PIL import Image

from support.running import eventually
from support.videos import numbered, numbered_frame

PASSWORD = "sesame"

# Each test process has its own ports, below those that the system hands out. A port from the system
# may be handed out again, before its server starts or while a test has it stopped.
_WORKER = int(os.getenv("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 40
_PORTS = itertools.cycle(range(10_000 + 500 * _WORKER, 10_500 + 500 * _WORKER))


def free_port(kind=socket.SOCK_STREAM):
    for port in itertools.islice(_PORTS, 500):
        with socket.socket(type=kind) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("none of this process's ports is free")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Sender:
    """Sends H.264 at 25 FPS, as a camera would, and connects again when it is cut off."""

    def __init__(self, url, format, options):
        self.sent = 0
        self._target, self._stopping = (url, "w", format, options), threading.Event()
        self._thread = threading.Thread(target=self._keep_sending)
        self._thread.start()

    def _keep_sending(self):
        while not self._stopping.wait(0.05):
            with suppress(av.FFmpegError), av.open(*self._target) as container:
                options = {"g": "10", "tune": "zerolatency", "profile": "baseline"}
                stream = container.add_stream("libx264", 25, options)
                stream.codec_context.width, stream.codec_context.height = 128, 64
                first = self.sent
                while not self._stopping.wait(0.04):
                    frame = numbered_frame(self.sent % 256)
                    frame.pts, frame.time_base = self.sent - first, Fraction(1, 25)
                    container.mux(stream.encode(frame))
                    self.sent += 1

    def close(self):
        self._stopping.set()
        self._thread.join()


class MediaServer:
    """MediaMTX, with one stream that it serves through RTSP and HLS."""

    def __init__(self, folder):
        self._program = shutil.which("mediamtx") or shutil.which(
            "mediamtx", path=Path(sys.prefix, "tools", "bin")
        )
        if not self._program:
            pytest.skip("MediaMTX is not installed; tests/run.py gets it with micromamba or conda.")
        self._port, hls_port, self._folder = free_port(), free_port(), folder
        allowed = [{"action": "publish"}, {"action": "read"}]
        settings = {
            **dict.fromkeys(("rtmp", "webrtc", "srt"), False),
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "hlsAddress": f"127.0.0.1:{hls_port}",
            "hlsVariant": "mpegts",
            "hlsAlwaysRemux": True,
            "authInternalUsers": [{"user": "ann", "pass": PASSWORD, "permissions": allowed}],
            "paths": {"live": {}},
        }
        (folder / "server.yml").write_text(json.dumps(settings))
        self.name = f"rtsp://127.0.0.1:{self._port}/live"
        self.url = self.name.replace("//", f"//ann:{PASSWORD}@")
        self.hls_url = f"http://ann:{PASSWORD}@127.0.0.1:{hls_port}/live/index.m3u8"
        with ExitStack() as started:
            started.callback(self.kill)
            self.start()
            self.sender = Sender(self.url, "rtsp", {"rtsp_transport": "tcp"})
            started.callback(self.sender.close)
            eventually(lambda: self.sender.sent > 2, "the stream")
            started.pop_all()

    def start(self):
        """The server's log goes to the test's output, which pytest shows with a failure."""
        self._process = subprocess.Popen([self._program, "server.yml"], cwd=self._folder)
        eventually(lambda: self._process.poll() is not None or _listens(self._port), "the server")
        assert self._process.poll() is None, "the server has ended"

    def stall(self):
        self._process.send_signal(signal.SIGSTOP)

    def go_on(self):
        self._process.send_signal(signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.kill()
        self.sender.close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, login = self.server, base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
        with suppress(ConnectionError):
            if self.headers["Authorization"] != f"Basic {login}":
                self._head(401, {"WWW-Authenticate": 'Basic realm="x"', "Content-Length": 0})
            elif self.path == "/camera":
                self._pictures()
            elif self.path == "/silent":
                server.closing.wait()
            elif (path := server.folder / self.path[1:]).is_file():
                self._file(path.read_bytes())
            else:
                self.send_error(404)

    def _head(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _file(self, data):
        asked = re.match(r"bytes=(\d+)", self.headers["Range"] or "")
        start = int(asked[1]) if asked else 0
        span = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self._head(206, {"Content-Range": span, "Content-Length": len(data) - start})
        self.wfile.write(data[start : self.server.breaks_at])

    def _pictures(self):
        server = self.server
        self._head(200, {"Content-Type": "multipart/x-mixed-replace; boundary=next"})
        due = time.monotonic()
        while not server.closing.is_set():
            Image.fromarray(server.draw(server.sent % 256)).save(jpeg := io.BytesIO(), "JPEG")
            due = max(due + server.period_s, time.monotonic())
            if server.closing.wait(due - time.monotonic()) or not server.sending.is_set():
                continue
            head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
            server.sent_at[server.sent % 256] = time.monotonic()
            self.wfile.write(head + jpeg.getvalue() + b"\r\n")
            server.sent += 1


@contextmanager
def web_server(folder, port=None, draw=numbered):
    """Serves the folder, MJPEG at /camera while `sending` is set, and nothing at /silent."""
    with ThreadingHTTPServer(("127.0.0.1", port or free_port()), _Handler) as server:
        server.folder, server.draw, server.sent, server.sent_at = folder, draw, 0, {}
        server.period_s = 0.02
        server.breaks_at = None  # no file is sent past this byte
        server.closing, server.sending = threading.Event(), threading.Event()
        server.url = f"http://ann:{PASSWORD}@127.0.0.1:{server.server_port}"
        server.sending.set()
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
