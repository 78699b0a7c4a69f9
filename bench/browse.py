"""Runs a module's default export in a fresh headless browser and prints what it returns, as one JSON line.

    python3 bench/browse.py /bench/pages/measure.js runtime=/kiln/ort.js workload=shader-720p

CHROMIUM names the browser. FLAGS holds further flags for it, where the word "nvidia" stands for what a headless NVIDIA
Vulkan host needs; without them Chromium uses its software adapter. KILN_BROWSER=firefox takes the Firefox that FIREFOX
names, on the Vulkan driver in VK_DRIVER_FILES or else on lavapipe. VERBOSE=1 shows the browser's own log.
This file needs only Python's standard library.
"""

import argparse
import http.server
import json
import os
import platform
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

REPOSITORY = Path(__file__).resolve().parents[1]
FOLDERS = {
    "bench": REPOSITORY / "bench",
    "kiln": REPOSITORY / "web/dist",
    "onnxruntime-web": REPOSITORY / "node_modules/onnxruntime-web/dist",
    "wllama": REPOSITORY / "build/wllama/node_modules/@wllama/wllama/esm",
    "workloads": REPOSITORY / "build/workloads",
}
# The module's second argument tells the driver something, which also shows that the page is still alive.
PAGE = """<script type="module">
const job = %s;
const post = (message) => fetch("/", { method: "POST", body: JSON.stringify(message) });
const result = await import(job.module)
  .then((module) => module.default(job.args, (said) => post({ said })))
  .catch((error) => ({ failed: String(error).slice(0, 2000) }));
await post({ result: result ?? {} });
</script>"""
QUIET = "--no-first-run --disable-quic --disable-background-networking --disable-component-update --disable-sync"
NVIDIA = (
    "--enable-gpu --ignore-gpu-blocklist --use-angle=vulkan --enable-features=Vulkan --disable-vulkan-surface "
    "--disable-gpu-watchdog --enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia"
)
PROGRAMS = {
    "chromium": ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
BROWSER = os.environ.get("KILN_BROWSER") or "chromium"
LAVAPIPE = REPOSITORY / f".env/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"

Json = dict[str, Any]


def find_browser() -> str:
    if BROWSER not in PROGRAMS:
        sys.exit(f"KILN_BROWSER: expected {' or '.join(PROGRAMS)}, got {BROWSER}")
    names, variable = PROGRAMS[BROWSER], BROWSER.upper()
    found = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    if not found:
        sys.exit(f"found no {BROWSER.title()}: install one of {', '.join(names)}, or name it in ${variable}")
    return found


@contextmanager
def serve(folders: Mapping[str, Path], page: str, messages: queue.Queue[Json]) -> Iterator[str]:
    """Serves `page` at / and each folder under its name, on loopback and cross-origin isolated for fine timers."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
            self.send_header("Cache-Control", "no-store")
            super().end_headers()

        def parse_request(self) -> bool:
            # Firefox has this server as its proxy, so that its own background requests end here.
            return super().parse_request() and self.path.startswith("/")

        def do_GET(self) -> None:
            name, _, rest = urlsplit(self.path).path[1:].partition("/")
            if not name:
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()
                self.wfile.write(page.encode())
            elif folder := folders.get(unquote(name)):
                self.directory, self.path = str(folder), f"/{rest}"
                super().do_GET()
            else:
                self.send_error(404)

        def do_POST(self) -> None:
            messages.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def chromium_arguments(profile: str) -> list[str]:
    flags = os.environ.get("FLAGS", "").replace("nvidia", NVIDIA, 1).split() + ["--no-sandbox"] * (os.geteuid() == 0)
    flags += [f"--user-data-dir={profile}", "--remote-debugging-port=0"]
    return ["--enable-unsafe-webgpu", "--enable-logging=stderr", *QUIET.split(), *flags]


def firefox_arguments(profile: str, port: int | None) -> list[str]:
    settings = json.loads(Path(__file__).with_name("firefox.json").read_text())
    settings |= {"network.proxy.http_port": port, "network.proxy.ssl_port": port}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    Path(profile, "user.js").write_text("".join(lines))
    return ["--no-remote", "--profile", profile]


@contextmanager
def open_browser(url: str) -> Iterator[subprocess.Popen[bytes]]:
    log = None if os.environ.get("VERBOSE") else subprocess.DEVNULL
    # The driver's own shader cache would hide compile time from every run but the first.
    environment = os.environ | {"__GL_SHADER_DISK_CACHE": "0"}
    is_firefox = BROWSER == "firefox"
    if is_firefox and "VK_DRIVER_FILES" not in environment and LAVAPIPE.exists():
        environment |= {"VK_DRIVER_FILES": str(LAVAPIPE), "LD_LIBRARY_PATH": str(REPOSITORY / ".env/lib")}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        arguments = firefox_arguments(profile, urlsplit(url).port) if is_firefox else chromium_arguments(profile)
        command = [find_browser(), "--headless", *arguments, url]
        browser = subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)
        try:
            yield browser
        finally:
            if browser.poll() is None:
                os.killpg(browser.pid, signal.SIGKILL)
                browser.wait()


def browse(
    folders: Mapping[str, Path],
    module: str,
    args: Mapping[str, object],
    patience_s: float,
    hear: Callable[[Any], None] = print,
) -> Json:
    """Returns the module's result, or {"failed": why} if it throws or says nothing for `patience_s` seconds."""
    messages: queue.Queue[Json] = queue.Queue()
    page = PAGE % json.dumps({"module": module, "args": args}).replace("<", "\\u003c")
    with serve(folders, page, messages) as url, open_browser(url) as browser:
        heard = time.monotonic()
        while time.monotonic() - heard < patience_s:
            try:
                message = messages.get(timeout=1)
            except queue.Empty:
                if browser.poll() is not None:
                    return {"failed": f"the browser ended with status {browser.returncode}; VERBOSE=1 shows its log"}
                continue
            if "result" in message:
                return dict(message["result"])
            hear(message["said"])
            heard = time.monotonic()
        return {"failed": f"no answer in {patience_s:g} s"}


def add_options(parser: argparse.ArgumentParser, *folders: str) -> None:
    for name in folders:
        default = FOLDERS[name]
        hint = f"served as /{name} (default: {default.relative_to(REPOSITORY)})"
        parser.add_argument(f"--{name}", type=Path, default=default, metavar="DIR", help=hint)
    parser.add_argument("--patience", type=float, default=120, metavar="SECONDS", help="how long a page may be silent")


def chosen_folders(options: argparse.Namespace) -> dict[str, Path]:
    return {name: getattr(options, name.replace("-", "_"), default) for name, default in FOLDERS.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("module")
    parser.add_argument("args", nargs="*", metavar="NAME=VALUE")
    add_options(parser, "kiln", "onnxruntime-web", "wllama", "workloads")
    options = parser.parse_intermixed_args()
    args = dict(pair.split("=", 1) for pair in options.args)
    result = browse(chosen_folders(options), options.module, args, options.patience)
    print(json.dumps(args | {key: round(v, 3) if isinstance(v, float) else v for key, v in result.items()}))
    return "failed" in result


if __name__ == "__main__":
    sys.exit(main())
