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


PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}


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
    assert page.locator(".ranking tbody td.model").inner_text() == f"lab/{markup}"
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


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_answer_is_on_the_first_screen(visit, three_models, screen):
    page = visit(three_models, viewport=screen)
    for text in (page.locator(".summary p").first, page.locator(".headline").first):
        assert re.match(r"lab/the-best-model .*is best", text.inner_text())
        assert text.evaluate("element => element.getBoundingClientRect().bottom") < screen["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


def test_it_opens_on_the_best_model_and_a_score_leads_to_its_mistakes(visit, three_models):
    page = visit(three_models)
    assert page.locator("#runs > details[open] h3").all_inner_texts() == ["lab/the-best-model"]
    page.locator(".chosen tr", has_text="a-poor-model").get_by_role("link", name="30.0").first.click()
    assert page.locator(":target .mistake").first.is_visible()
    assert "wrong for 70 of 100" in page.locator(":target").inner_text()


def test_the_metric_can_be_chosen(visit, own_run):
    page = visit(write_report(read_results(own_run), own_run / "page.html"))
    page.get_by_label("Metric").select_option("R@10")
    assert page.locator(".chosen:visible tbody td[data-value]").all_inner_texts() == ["100.0"] * 2


CUT_NUMBERS = """scroller => {
  const edge = scroller.getBoundingClientRect().right;
  return [...scroller.querySelectorAll("td[data-value]")].filter(cell => {
    const box = cell.getBoundingClientRect();
    const pinned = cell.parentElement.querySelector(".model").getBoundingClientRect().right;
    const crosses = line => box.left < line - 1 && line + 1 < box.right;
    return (crosses(edge) || crosses(pinned)) && getComputedStyle(cell).color !== "rgba(0, 0, 0, 0)";
  }).length;
}"""


def test_a_wide_table_keeps_its_models_and_the_focus_in_view_and_cuts_no_number(visit, published):
    page = visit(published, viewport=PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for kind in ("ranking", "heat", "plain"):
        scroller = page.locator(f".scroll:has(table.{kind})").first
        buttons = scroller.locator("thead button")
        for button in (buttons.last, buttons.nth(2)):
            button.focus()
            page.wait_for_timeout(150)
            pinned, focused = scroller.locator("th.model").bounding_box(), button.bounding_box()
            assert pinned["x"] >= 0 and pinned["x"] + pinned["width"] <= focused["x"] + 1 < PHONE["width"]
            assert scroller.evaluate(CUT_NUMBERS) == 0


def test_no_text_of_a_plot_covers_another(visit, published):
    overlaps = (
        visit(published)
        .locator(".plot svg")
        .evaluate_all("""plots => plots.flatMap(plot => {
      const texts = [...plot.querySelectorAll("text")].map(t => [t.textContent, t.getBoundingClientRect()]);
      const meet = (a, b) =>
        a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 4 && b.top < a.bottom - 4;
      return texts.flatMap(([name, a], n) =>
        texts.slice(0, n).filter(([, b]) => meet(a, b)).map(([other]) => [name, other]));
    })""")
    )
    assert overlaps == []
