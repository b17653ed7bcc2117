import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import geoseg

MARKUP = "</script><!--<img src=x onerror='window.ran=1'><b>{{data}}"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a result's page. It may raise no error, and ask for nothing but itself."""
    page, faults, requests = browser.new_page(offline=True, viewport={"width": 1100, "height": 1000}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on("request", lambda request: requests.append(request.url))

    def open_page(result, **options):
        geoseg.plot(result, tmp_path / "map.html", **options)
        page.goto((tmp_path / "map.html").as_uri())
        expect(page.locator("#caption")).to_contain_text("2025-04-01", timeout=60_000)
        return page

    yield open_page
    page.close()
    assert (faults, requests) == ([], [(tmp_path / "map.html").as_uri()])


def hover(page, across, down):
    box = page.locator("#map").bounding_box()
    page.locator("#map").hover(position={"x": across * box["width"], "y": down * box["height"]})


def test_slider_layers_and_hover_show_the_result(visit, result, walls):
    page = visit(result, walls=walls)
    pictures = [page.locator("#map").evaluate("canvas => canvas.toDataURL()")]
    hover(page, 70.5 / 128, 1 - 30.5 / 96)
    page.locator("#time").fill("2")
    expect(page.locator("#caption")).to_contain_text("2025-04-03", timeout=60_000)
    text, pixel = page.locator("#readout").text_content(), result.isel(time=2, lat=30, lon=70)
    assert f"{pixel.lat:.2f}°N {-pixel.lon:.2f}°W" in text
    assert float(re.search(r"Estimate: (\S+) °C", text)[1]) == pytest.approx(pixel.estimate.item(), abs=0.007)
    hover(page, 0.02, 0.02)
    expect(page.locator("#readout")).to_contain_text("land")
    for change in (
        lambda: None,
        page.locator("#lines").uncheck,
        lambda: page.select_option("#layer", "edge"),
    ):
        change()
        pictures.append(page.locator("#map").evaluate("canvas => canvas.toDataURL()"))
    assert len(set(pictures)) == 4


def test_text_from_files_stays_text(visit, result):
    notes = {"kind": "north_wall", "time": "2025-04-01T00:00:00Z", "reason": MARKUP}
    marked = result.assign(estimate=result.estimate.assign_attrs(units=MARKUP))
    page = visit(marked, title=MARKUP, walls={"features": [{"geometry": None, "properties": notes}]})
    hover(page, 0.5, 0.5)
    for part in ("#title", "#high", "#notes", "#readout"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0
    assert page.evaluate("window.ran") is None
