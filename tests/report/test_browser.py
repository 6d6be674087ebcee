"""The report in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from mveb_sdk.report.page import write_report
from mveb_sdk.results.published import read_published
from mveb_sdk.results.reading import read_results
from support import unavailable

QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("there is no chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any console message, script error or further request."""
    pages, noise = [], []

    def open_page(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(str(error)))
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert noise == []


@pytest.fixture(scope="module")
def published(shared, tmp_path_factory):
    output = tmp_path_factory.mktemp("report") / "published.html"
    return write_report(read_published(shared / "published-results"), output)


def test_the_three_leaderboards_sort(visit, published):
    page = visit(published)
    tables = page.locator("table.ranking")
    assert [table.locator("tbody tr").count() for table in tables.all()] == [16, 24, 33]
    assert (page.locator("table.heat").count(), page.locator(".plot svg").count()) == (3, 8)
    table = tables.first

    def sorted_by(title):
        button = table.get_by_role("button", name=re.compile(rf"^{re.escape(title)}\W*$"))
        button.click()
        column = button.evaluate("button => button.parentElement.cellIndex") + 1
        return table.locator(f"tbody td:nth-child({column})").all_inner_texts()

    borda = list(map(float, sorted_by("Borda")))
    assert (borda[0], borda) == (272, sorted(borda, reverse=True))
    assert list(map(float, sorted_by("Borda"))) == sorted(borda)
    assert sorted_by("Size")[::15] == ["10.7B", "764M"]
    assert sorted_by("Model")[0] == "BidirLM/BidirLM-Omni-2.5B-Embedding"
    assert sorted_by("Unseen %")[-4:] == sorted_by("Unseen %")[-4:] == ["NA"] * 4


def test_markup_in_captions_and_names_stays_text(visit, own_run, markup):
    # Without the page's own policy, so that escaping alone has to hold.
    page = visit(write_report(read_results(own_run), own_run / "page.html", title=markup), bypass_csp=True)
    assert page.title() == markup
    assert page.locator(".mistake .words").first.inner_text().startswith(markup)
    assert page.locator(".ranking td.model").inner_text() == f"lab/{markup}"
    assert (page.locator("script").count(), page.locator("[onerror]").count()) == (1, 0)
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert set(widths) == {4 * 64 + 3 * 2}


def contrast(*colours):
    def luminance(colour):
        red, green, blue = ((int(value) / 255) ** 2.2 for value in re.findall(r"\d+", colour)[:3])
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    darker, lighter = sorted(map(luminance, colours))
    return lighter / darker


def test_it_is_legible_on_a_phone_in_the_dark(visit, published, own_run):
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    for path in (write_report(read_results(own_run), own_run / "page.html"), published):
        page = visit(path, **phone)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    def style(selector, name):
        return page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{name}")

    card = style(".card", "backgroundColor")
    assert contrast(card, "0 0 0") < 1.5
    for selector, name in [("td.model", "color"), (".note", "color"), (".plot text", "fill")]:
        assert contrast(card, style(selector, name)) > 4.5
