import re

from clove.widgets import bundle


def test_the_front_end_is_one_small_module_that_fetches_nothing():
    script, stylesheet = bundle.script("widget.js"), bundle.stylesheet()
    assert re.findall(r"^(?:import|export) \S+", script, re.MULTILINE) == ["export default"]
    assert re.findall(r"https?://[^\"]*", script + stylesheet) == ["http://www.w3.org/2000/svg"]
    assert len((script + stylesheet).encode()) < 150_000


def test_no_script_turns_text_into_markup_or_code():
    assert not re.search(
        r"innerHTML|outerHTML|insertAdjacentHTML|eval\(", bundle.script("widget.js")
    )


def test_each_other_view_is_as_small():
    for entry in ("live.js", "sliders.js", "forward.js"):
        assert len((bundle.script(entry) + bundle.stylesheet()).encode()) < 150_000
