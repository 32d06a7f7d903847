"""A real browser that cannot leave this machine, and the built book served to it."""

import os
import re
import shutil
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

BOOK = Path(os.environ.get("FEATRACE_BOOK") or Path(__file__).parents[2] / "_build" / "html").resolve()
OUTSIDE = re.compile(r"^(https?|wss?)://(?!(127\.0\.0\.1|localhost)(:\d+)?/)")
# The first is the same engine without a browser's windows, and opens a page sooner.
CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FIREFOXES = ("firefox-esr", "firefox")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # What Playwright cannot intercept, such as a preconnect, finds no address.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_where_required((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_where_required((yield))


def _no_skip_where_required(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("FEATRACE_REQUIRE_BROWSER"):
        report.outcome = "failed"
        report.longrepr = f"FEATRACE_REQUIRE_BROWSER is set, so this may not skip. {report.longrepr[-1]}"
    return report


def pytest_generate_tests(metafunc):
    """A test that takes ``book_page`` runs for each page, such as ``notebooks/toy.html``."""
    if "book_page" in metafunc.fixturenames:
        paths = [path.relative_to(BOOK).as_posix() for path in sorted(BOOK.rglob("*.html"))]
        pages = [path for path in paths if not path.startswith("_") and path != "index.html"]  # a redirect
        metafunc.parametrize("book_page", pages or ["index.html"])


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other tests must not meet
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    in_firefox = os.environ.get("FEATRACE_BROWSER") == "firefox"
    program = next(filter(None, map(shutil.which, FIREFOXES if in_firefox else CHROMIUMS)), None)
    if program is None:
        pytest.skip(f"There is no {'firefox' if in_firefox else 'chromium'} on PATH")
    with api.sync_playwright() as playwright:
        launched = (
            playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program,
                firefox_user_prefs={"network.dns.disabled": True},
            )
            if in_firefox
            else playwright.chromium.launch(executable_path=program, args=FLAGS)
        )
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A Playwright page with three lists of text: ``console_errors``, ``failed_loads``, ``outside_requests``.

    Outside requests are blocked.
    """
    context = browser.new_context(viewport={"width": 1280, "height": 900}, service_workers="block")
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.console_errors, page.failed_loads, page.outside_requests = [], [], []

    def block(route):
        page.outside_requests.append(route.request.url)
        route.abort()

    context.route(OUTSIDE, block)
    context.route_web_socket(OUTSIDE, lambda socket: page.outside_requests.append(socket.url))
    page.on("console", lambda line: line.type == "error" and page.console_errors.append(line.text))
    page.on("pageerror", lambda error: page.console_errors.append(str(error)))
    page.on("requestfailed", lambda request: page.failed_loads.append(f"{request.failure} {request.url}"))
    page.on("response", lambda got: got.status >= 400 and page.failed_loads.append(f"{got.status} {got.url}"))
    yield page
    context.close()


class _QuietHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/favicon.ico":  # the browser's own idea, not the page's
            self.send_response(204)
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def serve():
    """``serve(folder)`` serves a folder on loopback, and returns its URL with no final slash."""
    with ExitStack() as servers:

        def start(folder):
            handler = partial(_QuietHandler, directory=folder)
            server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start


@pytest.fixture(scope="module")
def book_folder():
    """The built book. Its executed notebooks are in ``_sources/notebooks``."""
    if not (BOOK / "index.html").is_file():
        pytest.skip(f"There is no built book in {BOOK}: run `make book`, or set FEATRACE_BOOK")
    return BOOK


@pytest.fixture(scope="module")
def book_url(book_folder, serve):
    return serve(book_folder)
