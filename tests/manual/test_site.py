"""The built site has the reference and a search that works, and asks no other host for anything."""

import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.browser import chromium
from support.environments import ROOT
from support.reference_pages import public_names

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", folder], cwd=ROOT, check=True
    )
    return folder


def test_every_public_name_is_on_a_page(site):
    pages = "".join(path.read_text(encoding="utf-8") for path in (site / "docs" / "reference").iterdir())
    assert [name for name in public_names() if f'id="{name}"' not in pages] == []


def test_no_page_or_style_loads_from_another_host(site):
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert len(files) > 30
    loads = re.compile(r"""(?:<link[^>]*href=|\bsrc=|url\(|@import )["']?(?:https?:)?//[^ >)]*""")
    assert [found for path in files for found in loads.findall(path.read_text(encoding="utf-8"))] == []


def test_the_search_finds_a_function(site):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    home, outside = f"http://127.0.0.1:{server.server_port}/", []
    try:
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1300, "height": 900})
            page.route(
                lambda url: not url.startswith(home), lambda route: (outside.append(route), route.abort())
            )
            page.goto(f"{home}index.html")
            page.locator(".md-search__input").press_sequentially("require_all_weights")
            page.locator(".md-search-result a[href*='reference/kit.html']").first.wait_for()
    finally:
        server.shutdown()
        server.server_close()
    assert outside == []
