"""Names that mean something to DOT, HTML or JavaScript. The last is too long to show."""

HOSTILE_NAMES = [
    *("w:0", "a->b", "{x|y}", "<lambda>", r"\nabla", r"\N\G", "&lt;", "end\\", "θ₁"),
    *("</script>", "<img src=x>", "<b>bold</b>", 'say "hi"', "`${x}`", "w" * 20_000),
]
