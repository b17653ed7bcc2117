import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import xarray as xr
import yaml


@pytest.fixture(autouse=True)
def _always(offline):
    """No test here can reach another machine."""


@pytest.fixture
def serve():
    """Start a server on loopback. `answer(request)` gives (status, body) and perhaps headers."""
    servers = []

    def start(answer, host="127.0.0.1"):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append(self)
                status, content, *headers = answer(self)
                content = content.encode() if isinstance(content, str) else content
                self.send_response(status)
                for key, value in {"Content-Length": len(content), **dict(*headers)}.items():
                    if value is not None:
                        self.send_header(key, value)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None  # some clients hang up on purpose
        server.seen, server.url = [], f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def day():
    """The bytes of a small file for one day, whose temperature is the day of the month."""

    def content(date, warmer=0):
        time = np.datetime64(f"{date}T12", "ns")
        coords = {"time": [time], "lat": np.arange(-40.0, -30), "lon": np.arange(220.0, 240)}
        values = np.full((1, 10, 20), int(date[-2:]) + warmer, "f4")
        data = xr.Dataset({"sst": (tuple(coords), values, {"units": "Celsius"})}, coords)
        return bytes(data.to_netcdf(engine="scipy"))

    return content


@pytest.fixture
def mirrored(tmp_path):
    """A shipped entry with its host replaced by a local server's."""
    from geoseg.catalog import load_entry

    def write(name, server):
        entry = load_entry(name)
        content = entry.model_dump(exclude_none=True)
        content.pop("mirrors", None)
        service = content[entry.kind]
        key = "url" if "url" in service else "server"
        service[key] = "/".join([server.url, *service[key].split("/")[3:]])
        (path := tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(content))
        return path

    return write
