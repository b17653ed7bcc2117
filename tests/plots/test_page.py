"""The page and a recipe's site, used in a real browser by pointer, touch and keyboard."""

import os
import re
import shutil
from datetime import datetime

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import geoseg
from geoseg.synthetic import meander

MARKUP = "</script><!--<img src=x onerror='window.ran=1'><b>{{data}}{{age.js}}"
DESKTOP = {"viewport": {"width": 1100, "height": 900}}
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("GEOSEG_REQUIRE_DATA") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a file. It may raise no error, and ask for nothing but files."""
    faults, requests, pages = [], [], []

    def open_file(path, device=DESKTOP, now=None):
        pages.append(page := browser.new_page(offline=True, **device))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: requests.append(request.url))
        if now:
            page.clock.set_fixed_time(datetime.fromisoformat(now))
        page.goto(path.as_uri())
        return page

    yield open_file
    for page in pages:
        page.close()
    assert (faults, [url for url in requests if not url.startswith("file:")]) == ([], [])


@pytest.fixture(scope="module")
def map_file(result, walls, tmp_path_factory):
    geoseg.plot(result, path := tmp_path_factory.mktemp("page") / "map.html", walls=walls)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three days, of which the last came in a later run."""
    folder, scenes = tmp_path_factory.mktemp("site"), meander((40, 48), days=3, cloud=0.3)[["sst"]]
    outputs = {"folder": folder / "out", "pages": True, "index": True}
    for days in ([0, 1], [2]):
        geoseg.write(scenes.isel(time=days), folder / "in" / f"{days[0]}.nc")
        recipe = {"name": "sea #1", "sources": [folder / "in"], "method": {"past_only": True}}
        summary = geoseg.run(recipe | {"outputs": outputs})
    assert len(summary.made) == 2
    return folder / "out"


def shows(page, day):
    expect(page.locator("#caption")).to_contain_text(f"2025-04-0{day}")
    expect(page.locator("#high")).not_to_be_empty()
    return page


def picture(page):
    """The map, once any drawing that is due has been done."""
    return page.locator("#map").evaluate(
        "map => new Promise(done => requestAnimationFrame(() => setTimeout(() => done(map.toDataURL()))))"
    )


def spot(page, across, down):
    box = page.locator("#map").bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def reading(page):
    picture(page)
    return page.locator("#readout").inner_text()


def place(page):
    north, west = re.search(r"([\d.]+)°N ([\d.]+)°W", reading(page)).groups()
    return np.array([-float(west), float(north)])


def assert_reads(page, result, day):
    lon, lat = place(page)
    pixel, text = result.isel(time=day - 1).sel(lon=lon, lat=lat, method="nearest"), reading(page)
    assert float(re.search(r"Estimate: (\S+) °C", text)[1]) == pytest.approx(pixel.estimate.item(), abs=0.007)
    assert float(re.search(r"clear view: (\S+) days", text)[1]) == pixel.observation_age.item()


def test_it_opens_on_the_newest_time_and_a_pointer_reads_the_result(visit, map_file, result):
    page = shows(visit(map_file), 3)
    page.mouse.move(*spot(page, 70.5 / 128, 1 - 30.5 / 96))
    np.testing.assert_allclose(place(page), [result.lon[70], result.lat[30]], atol=0.006)
    assert_reads(page, result, 3)
    pictures = [picture(page)]
    page.locator("#time").fill("0")
    assert_reads(shows(page, 1), result, 1)
    page.mouse.move(*spot(page, 0.02, 0.02))
    assert "land" in reading(page)
    pictures.append(picture(page))
    for switch in ("#lines", "#grid", "#coast"):
        page.uncheck(switch)
        pictures.append(picture(page))
    page.select_option("#layer", "observation_age")
    assert len({*pictures, picture(page)}) == 6
    expect(page.locator("#high")).to_have_text("1.5 days")


def test_the_wheel_zooms_about_the_pointer_and_a_drag_carries_the_map(visit, map_file):
    page = shows(visit(map_file), 3)

    def under(across, down):
        page.mouse.move(*spot(page, across, down))
        return place(page)

    far, held = under(0.3, 0.6), under(0.7, 0.6)
    page.mouse.wheel(0, -200)
    page.wait_for_url(re.compile("view=2"))
    np.testing.assert_allclose(under(0.7, 0.6), held, atol=0.12)
    np.testing.assert_allclose(under(0.3, 0.6), (far + held) / 2, atol=0.12)
    page.mouse.down()
    page.mouse.move(*spot(page, 0.5, 0.5), steps=3)
    page.mouse.up()
    np.testing.assert_allclose(under(0.501, 0.5), (far + held) / 2, atol=0.12)
    page.click("#whole")
    np.testing.assert_allclose(under(0.3, 0.6), far)


def test_a_wall_gives_its_position_error_and_the_legend_explains_the_map(visit, map_file, result, walls):
    page = shows(visit(map_file), 3)
    features = walls.__geo_interface__["features"]
    wall = [feature for feature in features if feature["properties"]["kind"] == "north_wall"][-1]
    (lon, lat), error = wall["geometry"]["coordinates"][60], wall["properties"]["position_error_km"][58:63]
    page.goto(f"{map_file.as_uri()}#mark={lon},{lat}")
    expect(page.locator("#readout")).to_contain_text("North wall")
    assert (
        min(error) - 0.1 <= float(re.search(r"position error (\S+) km", reading(page))[1]) <= max(error) + 0.1
    )
    for words in ("Land", "Cloud", "North wall", "Inferred", "2 s.d."):
        expect(page.locator("#keys")).to_contain_text(words)


def test_the_keyboard_alone_reads_values_zooms_and_changes_the_time(visit, map_file, result):
    page = shows(visit(map_file), 3)
    for _ in range(9):
        page.keyboard.press("Tab")
    expect(page.locator("#map")).to_be_focused()
    page.keyboard.press("ArrowRight")
    start = place(page)
    for key in ("ArrowUp", "Shift+ArrowRight", "PageUp"):
        page.keyboard.press(key)
    assert (place(shows(page, 2)) > start).all()
    assert_reads(page, result, 2)
    whole = picture(page)
    page.keyboard.press("+")
    assert picture(page) != whole
    page.keyboard.press("0")
    assert picture(page) == whole
    page.keyboard.press("Escape")
    assert "°N" not in reading(page)


def test_back_returns_to_the_same_map(visit, map_file):
    page = shows(visit(map_file), 3)
    page.locator("#time").fill("1")
    before = picture(shows(page, 2))
    page.goto("about:blank")
    page.go_back()
    assert picture(shows(page, 2)) == before


def test_on_a_phone_a_tap_leaves_a_mark_that_scrolling_keeps_and_a_pinch_zooms(visit, map_file, result):
    page = shows(visit(map_file, PHONE), 3)
    touch = page.context.new_cdp_session(page)

    def swipe(*fingers):
        for number, share in enumerate(np.linspace(0, 1, 6)):
            ends = [(1 - share) * np.array(start) + share * np.array(end) for start, end in fingers]
            points = [{"x": x, "y": y, "id": k} for k, (x, y) in enumerate(ends)]
            kind = "touchMove" if number else "touchStart"
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    low, high = (page.locator(end).bounding_box() for end in ("#low", "#high"))
    assert low["y"] == high["y"] and low["x"] + low["width"] < high["x"]
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    bare = picture(page)
    page.touchscreen.tap(*spot(page, 0.6, 0.6))
    expect(page.locator("#readout")).to_contain_text("°N")
    assert_reads(page, result, 3)
    marked, text = picture(page), reading(page)
    assert marked != bare
    swipe([spot(page, 0.4, 0.5), spot(page, 0.2, 0.5)], [spot(page, 0.6, 0.5), spot(page, 0.8, 0.5)])
    page.wait_for_url(re.compile(r"view=(2\.9|3)"))
    page.locator("#whole").dispatch_event("click")
    picture(page)
    swipe([spot(page, 0.3, 0.9), spot(page, 0.3, 0.1)])
    page.wait_for_function("() => scrollY > 0")
    assert (picture(page), reading(page)) == (marked, text)


def test_a_value_that_no_scene_saw_says_so(visit, result, tmp_path):
    geoseg.plot(result.assign(observation_age=result.observation_age * np.nan), tmp_path / "map.html")
    page = shows(visit(tmp_path / "map.html"), 3)
    page.mouse.move(*spot(page, 0.5, 0.5))
    assert "Not seen within the time window" in reading(page)


def test_text_from_files_stays_text(visit, result, tmp_path):
    notes = {"kind": "north_wall", "time": "2025-04-03T00:00:00Z", "reason": MARKUP}
    marked = result.assign(estimate=result.estimate.assign_attrs(units=MARKUP)).assign_attrs(license=MARKUP)
    walls = {"features": [{"geometry": None, "properties": notes}]}
    geoseg.plot(marked, tmp_path / "map.html", title=MARKUP, walls=walls)
    page = shows(visit(tmp_path / "map.html"), 3)
    page.mouse.move(*spot(page, 0.5, 0.5))
    for part in ("#title", "#high", "#notes", "#readout", "#credit"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("now", "words"), [("2025-04-03T05:10Z", "5 hours ago"), ("2025-04-12T01:00Z", "9 days ago. Out of date")]
)
def test_a_sites_age_counts_from_the_moment_of_viewing(visit, site, now, words):
    page = visit(site / "index.html", PHONE, now)
    expect(page.locator("#newest")).to_contain_text(f"2025-04-03 00:00 UTC: {words}")
    assert page.locator(".warning").count() == ("Out of date" in words)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.click("text=latest.html")
    expect(shows(page, 3).locator("#age")).to_contain_text(words)


def test_a_sites_pages_lead_to_each_other_with_one_view_and_one_colour_scale(visit, site):
    page = visit(site / "index.html")
    page.click("text=Explore it")
    shows(page, 3).mouse.click(*spot(page, 0.6, 0.6))
    page.click("#in")
    marked, scale = place(page), page.locator("#ticks").inner_text()
    page.click("#earlier")
    expect(shows(page, 2).locator("#earlier")).to_be_focused()
    page.keyboard.press("Enter")
    expect(shows(page, 1).locator("#map")).to_be_focused()
    assert (list(place(page)), page.locator("#ticks").inner_text()) == (list(marked), scale)
    assert page.locator("#earlier").get_attribute("href") is None
    page.keyboard.press("PageDown")
    shows(page, 2).click("#later")  # this page was made before there was a later one
    shows(page, 3).click("#index")
    expect(page.locator("h2")).to_have_text("All maps")
