"""Reading a Stata log: the commands that it echoes, and what each printed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ddml_py.dofile.errors import DoFileError
from ddml_py.dofile.lines import Statement, closer, nest, scan
from ddml_py.dofile.paths import read_text
from ddml_py.dofile.smcl import LINE_WIDTH, plain_text

_PROMPT = re.compile(r"\.(?: |$)")
_NUMBERED = re.compile(r"(?= *\d)[ \d]{3,6}\.(?: |$)")
_FAILURE = re.compile(r"r\(\d+\);")
_HIDES_ITS_BODY = re.compile(r"(?:qui[a-z]*|cap[a-z]*)\b")


@dataclass
class Entry:
    """One command or block, and its output as (line number, text)."""

    statements: list[Statement]
    output: list[tuple[int, str]] = field(default_factory=list)
    unreadable: str = ""
    shown: bool = True  # False if it ran before the log was opened

    @property
    def failed(self) -> bool:
        """Whether Stata itself stopped here."""
        return any(_FAILURE.fullmatch(text.strip()) for _, text in self.output)


def read_log(path: Path) -> list[Entry]:
    text = read_text(path)
    lines = text.split("\n")
    entries = _Reader(path.name, _from_smcl(lines) if text.lstrip().startswith("{smcl}") else lines).entries()
    if not entries:
        raise DoFileError(
            f"{path.name} echoes no commands. A Stata log has each on a line that starts with '. '."
        )
    return entries


def _from_smcl(lines: list[str]) -> list[str | None]:
    """Plain lines. One that `{...}` joins to the next leaves `None`, so that line numbers hold."""
    plain: list[str | None] = []
    pending = ""
    for line in lines:
        joins = line.endswith("{...}")
        plain.append(None if joins else plain_text(pending + line))
        pending = pending + line if joins else ""
    return plain


class _Reader:
    def __init__(self, file: str, lines: Sequence[str | None]) -> None:
        self.file = file
        self.lines = [(number, line) for number, line in enumerate(lines, 1) if line is not None]
        self.at = 0
        self.semicolons = False
        rules = [len(line) for _, line in self.lines[:3] if re.fullmatch("-{40,}", line)]
        self.width = rules[0] if rules else LINE_WIDTH

    def entries(self) -> list[Entry]:
        entries: list[Entry] = []
        open_blocks: list[str] = []
        while self.at < len(self.lines):
            number, line = self.lines[self.at]
            in_data = bool(open_blocks) and entries[-1].statements[0].text.startswith("input")
            prompt = _PROMPT.match(line) or (_NUMBERED.match(line) if open_blocks else None)
            if prompt and not in_data and self._hidden_block(entries, open_blocks, line):
                open_blocks.clear()
            if not prompt:
                if entries:
                    entries[-1].output.append((number, self._output_line()))
                else:
                    self.at += 1
                continue
            for statement in self._command(prompt.end()):
                if not open_blocks:
                    entries.append(Entry([]))
                entries[-1].statements.append(statement)
                if open_blocks and statement.text == open_blocks[-1]:
                    open_blocks.pop()
                elif closer(statement.text) and not re.match("mata|python", statement.text):
                    open_blocks.append(closer(statement.text))
        for entry in entries:
            _nest(entry)
        return entries

    @staticmethod
    def _hidden_block(entries: list[Entry], open_blocks: list[str], line: str) -> bool:
        """Stata echoes `quietly {` but not the commands inside, so the next prompt is past the block."""
        return (
            bool(open_blocks)
            and line[0] == "."
            and bool(_HIDES_ITS_BODY.match(entries[-1].statements[0].text))
            and ("noi" not in entries[-1].statements[0].text)
        )

    def _continuations(self) -> list[str]:
        """The line here and those that continue it, each with its first two characters."""
        first = self.at
        self.at += 1
        while self.at < len(self.lines) and re.match(">( |$)", self.lines[self.at][1]):
            self.at += 1
        return [line for _, line in self.lines[first : self.at]]

    def _output_line(self) -> str:
        first, *rest = self._continuations()
        return first + "".join(line[2:] for line in rest)

    def _command(self, start: int) -> list[Statement]:
        number = self.lines[self.at][0]
        lines = self._continuations()
        text = lines[0][start:]
        for previous, line in pairwise(lines):
            text += ("" if self._wraps(text, previous) else "\n") + line[2:]
        statements = list(scan(text + "\n", self.file, number, self.semicolons))
        if delimit := re.match(r"\s*# ?d\w*\s*(;?)", text):
            self.semicolons = bool(delimit.group(1))
        if size := re.match(r"\s*set +linesize +(\d{1,4})", text):
            self.width = int(size.group(1))
        return [statement for statement in statements if statement.text]

    def _wraps(self, text: str, previous: str) -> bool:
        """Whether the log broke the line because it was full, and not the script itself."""
        if previous.rstrip().endswith("///"):
            return False
        script_may_go_on = (
            self.semicolons or "///" in text.rpartition("\n")[2] or text.count("/*") > text.count("*/")
        )
        return not script_may_go_on or self.width - 2 <= len(previous) <= self.width


def _nest(entry: Entry) -> None:
    try:
        entry.statements = nest(entry.statements)
    except DoFileError:
        entry.statements, entry.unreadable = (
            entry.statements[:1],
            "The log does not echo this block's commands.",
        )
