"""Stata's markup language, as far as logs and `display` use it."""

import re

from ddml_py.dofile.errors import MAX_WIDTH

LINE_WIDTH = 79
_TAG = re.compile(r"\{([a-z_*.-]+)(?: ([^{}:]*))?(?::([^{}]*))?\}")
_ONLY_LOOKS = """txt text res result com err error inp input cmd sf bf it ul hi smcl reset bind title
p p_end pstd phang pmore break p2colset p2col p2colreset asis"""
_LINKS = ["help", "helpb", "stata", "browse", "search", "view", "manhelp"]
_CHARACTERS = {"|": "|", "+": "+", "-": "-", "-(": "\ue002", ")-": "\ue003", "'g": "`", "S|": "$"}
_CHARACTERS |= {"TT": "-", "BT": "-", "LT": "|", "RT": "|"} | dict.fromkeys(("TLC", "TRC", "BLC", "BRC"), "+")
_BRACES = str.maketrans("\ue002\ue003", "{}")


def plain_text(text: str) -> str:
    """The text without its markup. Braces that are no tag stay."""
    if "{" not in text:
        return text
    return "\n".join(map(_plain_line, text.replace("{...}\n", "").split("\n"))).translate(_BRACES)


def _plain_line(line: str) -> str:
    for _ in range(2):  # A tag may hold others; `{col}` waits until the text before it is plain.
        line = _TAG.sub(_contents, line)
    shown, *rest = re.split(r"\{col (\d{1,3})\}", line)
    for column, piece in zip(rest[::2], rest[1::2], strict=True):
        shown = shown.ljust(int(column) - 1) + piece
    return shown


def _contents(tag: re.Match[str]) -> str:
    name, argument, text = tag.group(1), (tag.group(2) or "").strip(), tag.group(3) or ""
    width = min(int(argument), MAX_WIDTH) if re.fullmatch(r"[0-9]{1,9}", argument) else None
    if name in ("hline", ".-"):
        return "-" * (LINE_WIDTH if width is None else width)
    if name in ("space", "dup"):
        return (text[:LINE_WIDTH] or " ") * (width or 0)
    if name in ("c", "char"):
        return _CHARACTERS.get(argument, chr(width) if width else "")
    if name in ("ralign", "lalign", "center", "right"):
        return {"l": text.ljust, "c": text.center}.get(name[0], text.rjust)(width or 0)
    if name in _LINKS:
        return text or argument
    if name in _ONLY_LOOKS.split():
        return text
    return "" if name in ("*", "...") else tag.group()
