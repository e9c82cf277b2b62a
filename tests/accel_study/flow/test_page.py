"""flow.html in a real browser, with no network."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytest import approx

from accel_study.flow import FlowJob, measure_flow, run_flow
from accel_study.flow.page.sections import LEVELS, SIDE, cross_sections
from recon.formats.nifti import write_nifti
from recon.formats.result_file import write_result
from tests.accel_study.flow.tubes import Tube, grid, scan, through

MARKUP = '</script><b>"x": {{1}} &lt;</b>'


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 700})
        page.set_default_timeout(120_000)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda ask: ask.url.startswith("http") and faults.append(ask.url))
        yield page
        assert not faults


def click_the_brightest_vessel(tab):
    """The one with most flow is yellow. The colour bar, at the right, is left out."""
    box = tab.locator("#tree").bounding_box()
    tab.screenshot(path="tree.png", clip=box | {"width": box["width"] - 100})
    red, green, blue = np.array(Image.open("tree.png").convert("RGB"), int).T
    x, y = np.median(np.argwhere((red > 150) & (green > 140) & (blue < 90)), axis=0)
    tab.mouse.move(box["x"] + x, box["y"] + y, steps=3)
    tab.wait_for_selector("#tip:visible")
    tab.mouse.down()
    tab.mouse.up()


@pytest.mark.usefixtures("no_pictures")
def test_a_vessel_is_clicked_renamed_and_cut_and_flow_takes_that_back(
    fork, tab, tmp_path, monkeypatch
):
    tubes, result, mask = fork
    monkeypatch.chdir(tmp_path)
    write_result(Path("scan.h5"), replace(result, attributes={"cardiac_cycle_s": 1.0}))
    write_nifti("mask.nii", mask, result.geometry)
    job = FlowJob(Path("scan.h5"), Path("mask.nii"), names={MARKUP: 2, "wrong": 3})
    first = run_flow(job, Path("out"))
    tab.goto((tmp_path / "out" / "flow.html").as_uri())
    tab.wait_for_selector("body[data-ready]")
    assert set(tab.locator("#tree .annotation-text").all_text_contents()) == {MARKUP, "wrong"}
    assert MARKUP in tab.inner_text("nav")

    click_the_brightest_vessel(tab)
    assert tab.inner_text("#origin") == "Branch 1"
    assert float(tab.inner_text("#figures dd").split()[0]) == approx(tubes[0].flow_ml_s, rel=0.02)
    assert tab.locator("#strip canvas").count() == first.branches["planes"][0]
    waveform = tab.evaluate("document.getElementById('waveform').data[1].y")
    assert waveform == approx(tubes[0].flow_ml_s * np.array([1.4, 0.6]), rel=0.02)

    tab.locator("#strip canvas").nth(2).click()
    tab.click("#reject")
    tab.keyboard.press("ArrowRight")
    tab.keyboard.press("r")
    tab.fill("#name", " ba ")
    tab.click("nav button:has-text('wrong')")
    tab.fill("#name", "")
    tab.keyboard.press("Enter")
    with tab.expect_download() as saving:
        tab.click("text=Save 4 edits")
    assert saving.value.suggested_filename == "out_edits.yaml"
    saving.value.save_as("edits.yaml")

    run_flow(replace(job, names={}, edits=Path("edits.yaml")), Path("out"), overwrite=True)
    vessels = pd.read_csv("out/vessels.csv").set_index("vessel")
    assert vessels["branch"].to_dict() == {MARKUP: 2, "BA": 1}
    assert vessels["planes"]["BA"] == first.branches["planes"][0] - 2
    rejected = pd.read_csv("out/planes.csv").query("rejected and frame == 0")
    assert rejected[["branch", "plane"]].to_numpy().tolist() == [[1, 2], [1, 3]]


def test_a_section_shows_the_vessel_at_its_true_size_and_its_neighbour_apart():
    tubes = [Tube(through((1, 0.4, 2)), 3.5), Tube(through((-1, -0.4, -2), (0, 7.5, 0)), 2)]
    result, mask = scan(tubes, grid(32, (1, 0.8, 0.9)), tissue=0.4)
    flow = measure_flow(result, mask)
    middle = np.array([len(flow.tree.branches[1].points_mm) // 2])
    (((magnitude, velocity, own, other),), scale) = next(cross_sections(flow, result, {1: middle}))
    pixel_mm2 = (scale["width_mm"] / (SIDE - 1)) ** 2
    areas = [part.sum() / LEVELS * pixel_mm2 for part in (own, other)]
    assert areas == approx([tube.area_mm2 for tube in tubes], rel=0.15)
    centre = (SIDE // 2, SIDE // 2)
    assert magnitude.min() / magnitude[centre] == approx(0.4, abs=0.02)
    assert (2 * (velocity[centre] / LEVELS) - 1) * scale["top_cm_s"] == approx(50, rel=0.06)
    assert velocity[other.argmax() // SIDE, other.argmax() % SIDE] < LEVELS / 2
