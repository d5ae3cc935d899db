"""The directives of `display`."""

import re
from collections.abc import Iterator

from ddml_py.dofile.errors import MAX_TEXT, DoFileError, check_limit
from ddml_py.dofile.expressions import compiled, evaluate
from ddml_py.dofile.formats import formatted
from ddml_py.dofile.grammar import leading_expression
from ddml_py.dofile.session import Session
from ddml_py.dofile.smcl import plain_text
from ddml_py.dofile.words import abbreviates, integer, string_end, unquote

_STYLE = re.compile(r"(?:as|in)\s+(?:text|txt|res|err|inp|smcl|r|g|y|w|b)[a-z]*")
_DIRECTIVE = re.compile(r"(_[a-z]+)(?![\w\[])(?:\(([^()]*)\))?")
_DIRECTIVES = ("_Newline", "_Continue", "_COLumn", "_Skip", "_Dup", "_char")
_FORMAT = re.compile(r"%[-~]?[\d.]*[a-z][A-Za-z_]*")


def _items(text: str) -> Iterator[tuple[str, str]]:
    """Each directive's kind and argument."""
    while text := text.lstrip():
        directive = _DIRECTIVE.match(text)
        names = [name.lower() for name in _DIRECTIVES if directive and abbreviates(directive.group(1), name)]
        end = string_end(text, 0, len(text)) if text.startswith(('"', '`"')) else 0
        if style := _STYLE.match(text):
            kind, argument, end = "", "", style.end()
        elif directive and names:
            kind, argument, end = names[0], directive.group(2) or "1", directive.end()
        elif shape := _FORMAT.match(text):
            kind, argument, end = "format", shape.group(), shape.end()
        elif text.startswith(","):
            kind, argument, end = ("", "", 2) if text.startswith(",,") else ("_skip", "1", 1)
        elif end and not text[end:].lstrip().startswith(tuple("+*=!~<>")):
            kind, argument = "text", unquote(text[:end])
        else:
            kind, argument = "expression", leading_expression(text)[0]
            end = len(argument)
            compiled(argument)
        yield kind, argument
        text = text[end:]


def displayed(session: Session, text: str) -> tuple[str, str]:
    """What `display` prints, and how it ends the line."""
    shown, style, copies, end = "", "", 1, "\n"
    for kind, argument in list(_items(text)):
        count = max(integer(argument), 0) if kind.startswith("_") else 0
        check_limit(count + len(shown), MAX_TEXT, "characters in one display")
        if kind in ("text", "expression"):
            piece = _shown(argument if kind == "text" else evaluate(session, argument), style)
            check_limit(len(piece) * copies, MAX_TEXT, "characters in one display")
            shown, style, copies = shown + piece * copies, "", 1
        elif kind == "format":
            style = argument
        elif kind == "_dup":
            copies = count
        elif kind == "_continue":
            end = ""
        elif kind == "_column":
            shown += " " * (count - 1 - len(shown.rpartition("\n")[2]))
        elif kind == "_char":
            if not 0 < count < 256:
                raise DoFileError("_char() takes a number from 1 to 255.")
            shown, copies = shown + chr(count) * copies, 1
        elif kind:
            shown += ("\n" if kind == "_newline" else " ") * count
    return shown, end


def _shown(value: float | str, style: str) -> str:
    if isinstance(value, str):
        return formatted(plain_text(value), style or "%1s") if value or style else ""
    return formatted(value, style) if style else formatted(value, "%10.0g").strip()
