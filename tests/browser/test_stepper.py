"""The stepper's controls, panels and themes, in JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.lab import LAYOUT_FAULTS, Viewer, empty_notebook
from tests.explain.hostile import HOSTILE_NAMES

pytestmark = pytest.mark.browser

EXPRESSION = """\
a = clove.array(2.0, requires_grad=True)
b = clove.array(3.0, requires_grad=True)
c = a * b
d = c.log()
L = d * a
s = clove.step_backward(L)
"""


@pytest.fixture(scope="module", autouse=True)
def notebook(running_lab):
    running_lab.open(empty_notebook())
    running_lab.run("import ipywidgets, numpy as np, clove")


@pytest.fixture(autouse=True)
def no_old_outputs(lab):
    lab.command("notebook:clear-all-cell-outputs")


@pytest.fixture
def viewer(lab):
    return lab.show(EXPRESSION + "s")


def test_python_and_the_page_stay_in_step(lab, viewer):
    lab.run("s.seek(2); s.show_values = False")
    expect(viewer.status).to_have_text("Step 2 of 3")
    expect(viewer.row("c", "value").locator(".clove-number")).to_be_hidden()

    lab.run("echo = ipywidgets.IntText(); ipywidgets.dlink((s, 'position'), (echo, 'value')); echo")
    viewer.press("Back")
    expect(lab.page.locator(".widget-text input")).to_have_value("1")
    expect(lab.run("print(s.position, s.grad('c'))")).to_have_text("1 None")


def test_it_works_inside_a_box_beside_other_widgets(lab):
    outputs = lab.run(
        EXPRESSION + "slider = ipywidgets.IntSlider(max=len(s))\n"
        "ipywidgets.jslink((slider, 'value'), (s, 'position'))\n"
        "ipywidgets.HBox([slider, s])"
    )
    viewer = Viewer(outputs.locator(".clove-viewer"))
    viewer.press("Step", times=2)
    expect(outputs.locator(".widget-readout")).to_have_text("2")
    assert viewer.root.bounding_box()["width"] > 500


def test_the_keyboard_reaches_everything_and_lab_does_not_take_the_keys(lab, viewer):
    cells = lab.page.locator(".jp-Cell").count()
    viewer.root.focus()
    for key, position in [("ArrowRight", 1), ("End", 3), ("ArrowLeft", 2), ("Home", 0)]:
        lab.page.keyboard.press(key)
        expect(viewer.status).to_have_text(f"Step {position} of 3")
    for key in ["b", "g", "ArrowUp", "ArrowUp", "Enter"]:  # to Lab, "b" means "add a cell"
        lab.page.keyboard.press(key)
    expect(viewer.root.get_by_role("button", name="grads")).to_have_attribute(
        "aria-pressed", "false"
    )
    expect(viewer.panel("Inspect")).to_contain_text("d = log(c)")
    assert lab.page.locator(".jp-Cell").count() == cells


def test_play_runs_to_the_end_and_the_slider_seeks(viewer):
    viewer.press("Play")
    expect(viewer.status).to_have_text("Step 3 of 3")
    expect(viewer.root.get_by_role("button", name="Play")).to_be_visible()
    viewer.root.get_by_role("slider").fill("1")
    expect(viewer.status).to_have_text("Step 1 of 3")


def test_cards_stay_put_until_the_view_is_panned_zoomed_or_fitted(lab, viewer):
    def place():
        viewer.settle()
        card, frame = viewer.card("c").bounding_box(), viewer.root.bounding_box()
        return round(card["x"] - frame["x"]), round(card["y"] - frame["y"]), round(card["width"])

    viewer.press("Fit")
    x, y, width = place()
    for name in ["Step", "Step", "saved", "Step"]:
        viewer.press(name)
        assert place() == (x, y, width)

    viewer.card("c").hover()
    start = viewer.card("c").bounding_box()
    lab.page.mouse.move(start["x"] + 10, start["y"] + 10)
    lab.page.mouse.down()
    lab.page.mouse.move(start["x"] + 70, start["y"] + 30, steps=3)
    lab.page.mouse.up()
    assert place() == (x + 60, y + 20, width)
    expect(viewer.panel("Chain rule")).to_be_visible()  # the drag was not taken for a click

    viewer.press("Zoom in")
    assert place()[2] == pytest.approx(width * 1.25, abs=1)
    viewer.press("Fit")
    assert place() == (x, y, width)


def test_the_inspector_opens_at_the_nan_and_slices_three_axes(lab):
    viewer = lab.show(
        "data = np.arange(2 * 30 * 20.0).reshape(2, 30, 20)\n"
        "data[1, 17, 5], data[1, 18, 6] = np.nan, np.inf\n"
        "x = clove.array(data, requires_grad=True)\n"
        "clove.step_backward((x * 2).sum())"
    )
    expect(viewer.row("x", "value")).to_contain_text("NaN")
    viewer.card("x").click()
    inspector = viewer.panel("Inspect")
    expect(inspector.locator("td.clove-nonfinite")).to_have_text(["NaN", "∞"])
    expect(inspector.get_by_label("Index on axis 0")).to_have_value("1")

    inspector.get_by_label("Index on axis 0").fill("0")
    expect(inspector.locator("td").first).to_have_text("0")
    inspector.get_by_role("img").press("ArrowDown")
    expect(inspector.locator("td").first).to_have_text(str(6 * 20))


def test_names_are_only_ever_text(lab):
    viewer = lab.show(
        f"leaves = [clove.array(1.0, requires_grad=True, name=n) for n in {HOSTILE_NAMES[:-1]!r}]\n"
        "leaves += [clove.array(1.0, requires_grad=True, name='w' * 20_000)]\n"
        "s = clove.step_backward(sum(leaf * leaf for leaf in leaves))  # <img src=x>\n"
        "s.run()\n"
        "s"
    )
    shown = viewer.root.locator(".clove-leaf .clove-name").all_text_contents()
    assert shown[:-1] == HOSTILE_NAMES[:-1]
    assert re.fullmatch("w{1,20}…w{1,20}", shown[-1])
    expect(viewer.panel("Source")).to_contain_text("<img src=x>")
    expect(viewer.root.locator("img, script, b")).to_have_count(0)


def test_nothing_is_clipped_or_overlaps_at_any_step(lab):
    viewer = lab.show(
        "u = clove.array([[-1.2345e-7, 2.0], [3.0, 4e11]], requires_grad=True)\n"
        "w = clove.array(-0.00012345, requires_grad=True)\n"
        "big = clove.ones(40, 2, requires_grad=True)\n"
        "p, q = u * w, u / w\n"
        "clove.step_backward((big @ (p * q + p)).mean() * w)"
    )
    for _ in range(int(viewer.status.inner_text().split()[-1]) + 1):
        viewer.settle()
        assert viewer.root.evaluate(LAYOUT_FAULTS) == []
        viewer.press("Step")


def test_a_checkpoint_shows_as_dropped_and_then_recomputed(lab):
    viewer = lab.show(
        "x = clove.array(0.5, requires_grad=True)\n"
        "p = x.sin(); q = p.exp(); r = q * q\n"
        "clove.graph(r).checkpoint(p, q)\n"
        "clove.step_backward(r)"
    )
    for state in ["dropped", "dropped", "recomputed", "freed"]:
        expect(viewer.row("p", "saved")).to_have_text(f"{state}x")
        viewer.press("Step")


def test_an_exception_and_an_oversized_graph_are_explained(lab):
    viewer = lab.show(EXPRESSION + "c.register_hook(lambda g: 1 / 0)\nclove.step_backward(L)")
    viewer.press("Step", times=3)
    expect(viewer.root.get_by_role("alert")).to_contain_text("ZeroDivisionError")

    viewer = lab.show("clove.step_backward(sum([a] * 2000), fold=False)")
    expect(viewer.root.get_by_role("alert")).to_contain_text("2,001 cards")


def test_it_follows_labs_theme(lab, viewer):
    def brightness():
        colour = viewer.card("c").evaluate("(card) => getComputedStyle(card).backgroundColor")
        return int(re.findall(r"\d+", colour)[1])

    assert brightness() > 200
    lab.set_theme("JupyterLab Dark")
    assert brightness() < 80
    lab.set_theme("JupyterLab Light")


def test_a_still_picture_takes_over_when_there_is_no_kernel(lab, viewer):
    still = lab.page.locator(".clove-still img")
    expect(still).to_have_count(1)
    expect(still).to_be_hidden()
    saved = lab.contents()
    with lab.also_open(saved) as reopened:
        expect(reopened.locator(".clove-still img")).to_be_visible()
        expect(reopened.locator(".clove-still img")).not_to_have_js_property("naturalWidth", 0)
        expect(reopened.locator(".clove-viewer")).to_have_count(0)


def test_far_cards_of_a_crowded_picture_come_back_for_the_camera_the_keys_and_the_svg(lab):
    viewer = lab.show(
        "x = clove.array(2.0, requires_grad=True)\n"
        "y = sum([x] * 70, 0 * x) * 12.5\n"
        "clove.step_backward(y, fold=False)"
    )
    oldest = viewer.root.locator(".clove-card").first
    expect(viewer.card("y")).to_be_visible()
    expect(oldest).to_be_hidden()
    viewer.root.press("End")
    viewer.root.press("Home")
    viewer.card("y").press("ArrowDown")
    expect(viewer.root.locator(".clove-card:focus")).to_be_in_viewport()
    expect(viewer.card("y")).not_to_be_focused()
    viewer.root.press("End")
    with lab.page.expect_download() as download:
        viewer.press("Save as SVG")
    picture = download.value.path().read_text()
    assert picture.count(">875<") == viewer.card("x").count()  # 70 × 12.5, on every copy
    viewer.press("Fit")
    expect(viewer.root.locator(".clove-card:visible")).to_have_count(
        viewer.root.locator(".clove-card").count()
    )
