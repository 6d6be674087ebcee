"""The report in headless Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from mveb_sdk import Results, evaluate_many, folder_tasks
from mveb_sdk.report.page import write_report
from mveb_sdk.results.published import read_published
from mveb_sdk.results.reading import read_results
from support.browser import DESKTOP, PHONE
from support.colours import Perfect, write_classes
from support.platforms import words_of
from support.scored import write_scores
from support.toy import Toy


@pytest.fixture(scope="module")
def published_runs(shared):
    return read_published(shared / "published-results")


@pytest.fixture(scope="module")
def published(published_runs, tmp_path_factory):
    return write_report(published_runs, tmp_path_factory.mktemp("report") / "published.html")


@pytest.fixture(scope="module")
def one_benchmark(published_runs, tmp_path_factory):
    """The page of the guide to running MVEB."""
    return Results(published_runs, benchmark="mveb-text-video").report(tmp_path_factory.mktemp("guide"))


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
    advice, best = page.locator(".advice"), page.locator(".overview .best")
    assert advice.inner_text().startswith("Choose the-best-model:")
    assert best.inner_text().strip() == "v: 90.0*"
    assert best.evaluate("element => element.getBoundingClientRect().bottom") < screen["height"]
    assert not page.locator(".verdict .note").first.is_visible()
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


SCREENS = pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])


@pytest.fixture(scope="module")
def two_folders(tmp_path_factory):
    """Two models that differ, with smaller vectors, on two folders."""
    root = tmp_path_factory.mktemp("two-folders")
    for name in ("north", "south"):
        write_classes(root / name, each=4, seed=len(name) + ord(name[0]) * 20)
    tasks = [t for name in ("north", "south") for t in folder_tasks(root / name) if t.family == "zero_shot"]
    runs = evaluate_many([Perfect(), Toy()], tasks, precision="int8", workers=0)
    return Results(runs).report(root)


@SCREENS
def test_back_returns_from_a_link_and_the_navigation_stays_in_view(visit, published, screen):
    page = visit(published, viewport=screen)
    page.evaluate("scrollTo(0, 700)")
    page.get_by_role("navigation").get_by_role("link", name="Analyses").click()
    page.wait_for_function("() => scrollY > 3000")
    navigation = page.get_by_role("navigation").bounding_box()
    assert navigation["y"] == 0
    assert page.locator("#analyses h2").bounding_box()["y"] >= navigation["height"]
    page.go_back()
    page.wait_for_function("() => scrollY === 700", timeout=3000)


@SCREENS
def test_a_table_says_that_it_scrolls_only_if_it_does(visit, published, screen):
    page = visit(published, viewport=screen)
    scrolls = "each => each.scrollWidth > each.clientWidth + 1"
    tables = page.locator(".scroll:visible").all()
    for table in tables:
        assert table.locator("xpath=preceding-sibling::*[1]").is_visible() == table.evaluate(scrolls)
    wide = next(table for table in tables if table.evaluate(scrolls))
    bar = wide.locator("xpath=preceding-sibling::*[1]")
    bar.get_by_role("button", name="More columns").click()
    assert wide.evaluate("each => each.scrollLeft") > 0
    bar.get_by_role("button", name="Earlier columns").click()
    assert wide.evaluate("each => each.scrollLeft") == 0


@SCREENS
def test_ties_letters_and_counts_of_models_are_explained(visit, published, screen):
    page = visit(published, viewport=screen)
    board = page.locator("#board-1").text_content()
    assert re.search(
        r"\(rank 6\), .* \(rank 8\) tie on the mean as shown", page.locator("main").text_content()
    )
    assert re.search(r"\d+ of the \d+ ranked models were trained", board)
    assert re.search(r"\d+ of all \d+ models here, ranked or not, were trained", board)
    texts = page.locator("#board-1 .plot").first.locator("text").all_text_contents()
    assert any(text.startswith("A: ") for text in texts)
    assert not any(re.match(r"\d+: ", text) for text in texts)


@SCREENS
def test_panels_name_their_folder_and_disagreements_the_model_that_is_right(visit, two_folders, screen):
    page = visit(two_folders, viewport=screen)
    titles = page.locator(".panels h3").all_inner_texts()
    assert len(set(titles)) == len(titles)
    assert {title.split(":")[0] for title in titles if "bytes a clip" in title} == {"north", "south"}
    page.locator(".dispute summary").first.click()
    mistake = page.locator(".dispute .mistake").first
    assert mistake.locator(".right").inner_text() == "lab/colour is right"
    assert mistake.locator(".wrong").inner_text().startswith("toy/hashes is wrong")
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


@SCREENS
def test_the_audit_names_the_table_that_its_command_reads_and_offers_no_copy(
    visit, cli, toy_trace, tmp_path, monkeypatch, screen
):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "my clips")
    shutil.copy("my clips/red/0.mp4", "my clips/red/again.mp4")
    cli("audit", "my clips", "--workers", 0)
    page = visit(tmp_path / "audit/audit.html", viewport=screen)
    assert page.get_by_role("link").count() == 0
    named = Path("audit", page.locator("p code").first.inner_text())
    assert "again.mp4" in named.read_text()
    page.locator("pre").click()
    words = words_of(page.evaluate("getSelection().toString()").replace("MODEL", "toy/hashes"))
    assert named.samefile(words[words.index("--exclude-clips") + 1])
    assert cli(*words[1:], "--workers", 0, "--only", "*zero-shot.v")[0] == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


@SCREENS
def test_the_page_of_one_benchmark_says_what_sound_adds(visit, published, one_benchmark, screen):
    whole, one = (
        visit(path, viewport=screen).locator("article", has_text="What sound adds")
        for path in (published, one_benchmark)
    )
    assert one.locator(".finding").inner_text() == whole.locator(".finding").inner_text()
    assert ["rest of this page" in panel.inner_text() for panel in (whole, one)] == [False, True]


@SCREENS
def test_a_panel_that_cannot_be_made_says_why(visit, three_models, screen):
    page = visit(three_models, viewport=screen)
    reasons = dict(line.split(". ", 1) for line in page.locator(".missing p:visible").all_inner_texts())
    expected = {
        "clips: score against parameters": "a record of its parameters",
        "clips: score against time": "time",
        "clips: where each model is weakest": "Name it with --by",
        "Training": "no training run",
        "Experiments": "Try evaluate --control shuffled",
        "Score against frames": "two frame counts",
        "What sound adds": "the same task without",
        "Retrieval directions": "needs 3 models",
        "Scores by paradigm and inputs": "differ in paradigm",
    }
    assert list(reasons) == list(expected)
    assert [title for title, words in expected.items() if words not in reasons[title]] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


TOP = "element => Math.round(element.getBoundingClientRect().top)"


@SCREENS
def test_a_score_lands_on_its_model_and_back_returns_to_the_score(visit, three_models, screen):
    page = visit(three_models, viewport=screen)
    page.get_by_role("navigation").get_by_role("link", name="Use by use").click()
    link = page.locator(".chosen tr", has_text="a-poor-model").get_by_role("link", name="30.0").first
    link.focus()
    before = link.evaluate(TOP)
    page.keyboard.press("Enter")

    name = page.locator(":target").get_by_text("lab/a-poor-model")
    assert page.get_by_role("navigation").bounding_box()["height"] < name.evaluate(TOP) < screen["height"]

    page.locator(".verdict details").evaluate("above => above.open = true")
    page.go_back()
    page.wait_for_function("link => link === document.activeElement", arg=link.element_handle(), timeout=5000)
    assert link.evaluate(TOP) == pytest.approx(before, abs=1)


NEVER_IN_VIEW = """scrollers => scrollers.flatMap(scroller => {
  const [back, forth] = scroller.previousElementSibling.children;
  const titles = [...scroller.querySelectorAll("thead th.number")];
  return [forth, back].flatMap(button => {
    const unseen = new Set(titles);
    for (let taps = 0; taps < 40; taps++) {
      const box = scroller.getBoundingClientRect(), pinned = scroller.querySelector("th.model");
      for (const title of titles) {
        const { left, right } = title.getBoundingClientRect();
        const edge = title.cellIndex < pinned.cellIndex ? box.left : pinned.getBoundingClientRect().right;
        if (left >= edge - 1 && right <= box.right + 1) unseen.delete(title);
      }
      button.dispatchEvent(new Event("click"));
    }
    return [...unseen].map(title => title.textContent);
  });
})"""


@SCREENS
def test_the_buttons_bring_every_column_wholly_into_view(visit, one_benchmark, screen):
    page = visit(one_benchmark, viewport=screen)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.locator(".scroll").evaluate_all(NEVER_IN_VIEW) == []


@SCREENS
def test_a_models_size_is_in_view_beside_its_name_ranked_or_not(visit, one_benchmark, screen):
    page = visit(one_benchmark, viewport=screen)
    page.get_by_text("models not ranked").click()
    for kind, model, size in [
        ("ranking", "Qwen3-VL-Embedding-8B", "8.1B"),
        ("plain", "vitl-fpc64-256", "326M"),
    ]:
        scroller = page.locator(f".leaderboard .scroll:visible:has(table.{kind})")
        cell = scroller.locator("tr", has_text=model).get_by_role("cell", name=size).bounding_box()
        assert cell["x"] + cell["width"] <= scroller.evaluate("each => each.getBoundingClientRect().right")


@SCREENS
def test_a_letter_stands_for_one_model_on_the_whole_page(visit, published, screen):
    texts = visit(published, viewport=screen).locator(".plot text").all_text_contents()
    keys = [tuple(text.split(": ")) for text in texts if re.match("[A-Z]+: ", text)]
    letters, models = map(set, zip(*keys, strict=True))
    assert len(keys) > len(set(keys)) == len(letters) == len(models)


@SCREENS
def test_names_such_as_t2va_are_explained_where_they_stand(visit, published, screen):
    page = visit(published, viewport=screen)
    directions = page.locator("article", has=page.get_by_role("heading", name="Retrieval directions"))
    for part in (directions, page.locator("#board-1 > details"), page.locator("footer")):
        assert 't is text, v is video, a is sound, i is an image, and 2 means "to"' in part.inner_text()


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two models that give the same answers, on six classes of one size."""
    clips = tmp_path_factory.mktemp("twins") / "clips"
    for number in range(30):
        write_classes(clips, f"class {number % 6}/{number}.mp4", ["red"], each=1, seed=number)
    tasks = [task for task in folder_tasks(clips) if task.family in ("classification", "zero_shot")]
    runs = evaluate_many([Toy(), Toy(name="toy/twin")], tasks, workers=0)
    return Results(runs).report(clips.parent, mistakes=0)


@SCREENS
def test_six_balanced_classes_have_one_baseline(visit, twins, screen):
    page = visit(twins, viewport=screen)
    assert page.locator(".chosen tfoot .number").all_inner_texts() == ["17", "17"]
    assert set(re.findall(r"[Bb]aseline\s*(\d+)", page.locator("main").inner_text())) == {"17"}


@SCREENS
def test_a_task_has_one_baseline_though_its_results_record_two(visit, tmp_path, screen):
    for model, level in [("lab/a", 0.19), ("lab/b", 0.17)]:
        write_scores(tmp_path, model, "clips.one", np.arange(10) < 5, chance={"accuracy": level})
    page = visit(Results.load(tmp_path).report(tmp_path), viewport=screen)
    first, second = re.findall(r"baseline (\d+)", page.locator("#runs").text_content())
    assert first == second == page.locator(".chosen tfoot .number").inner_text()


@SCREENS
def test_models_that_agree_get_a_reason_and_no_empty_disagreement(visit, twins, screen):
    page = visit(twins, viewport=screen)
    assert page.locator(".dispute").count() == 0
    assert "are right on the same items" in page.locator("#disputes .missing").inner_text()
