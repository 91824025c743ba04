"""Names that mean something to DOT, HTML or JavaScript. The last is too long to show."""

from hypothesis import strategies as st

import clove

HOSTILE_NAMES = [
    *("w:0", "a->b", "{x|y}", "<lambda>", r"\nabla", r"\N\G", "&lt;", "end\\", "θ₁"),
    *("</script>", "<img src=x>", "<b>bold</b>", 'say "hi"', "`${x}`", "w" * 20_000),
]

any_text = st.lists(
    st.text(st.characters(exclude_categories=()), max_size=4)
    | st.sampled_from([*"\\\"'<>&{}|`\n\0\ud800\u2028", "</script>", "<!--", "]]>", "&#60;"]),
    max_size=8,
).map("".join)
"""Any characters at all, with those that are special somewhere mixed in."""


def sum_of_leaves(names):
    return clove.stack([clove.array(1.0, requires_grad=True, name=name) for name in names]).sum()
