"""What a dry run gathers."""

from dataclasses import dataclass, field
from typing import Any

from ddml_py.dofile.lines import Statement

VERDICTS = ("run", "skip", "stop")


@dataclass
class Rehearsal:
    """`verdicts` say whether each statement would run, be skipped or stop, and why.

    `translations` hold each estimation's place and public call.
    """

    minds_files: bool = True  # whether a data file that is absent, or an output file that exists, is a stop
    verdicts: dict[tuple[str, int, str], tuple[str, str]] = field(default_factory=dict)
    translations: list[tuple[str, Any]] = field(default_factory=list)
    untranslated: dict[str, str] = field(default_factory=dict)
    panel: str = ""
    drawn: bool = False  # since the last seed
    in_doubt: int = 0  # how many of the open blocks might not run at all

    def record(self, statement: Statement, verdict: str, reason: str) -> None:
        """Of a statement's passes through a loop, the worst counts."""
        key = (statement.file, statement.line, statement.text)
        if key not in self.verdicts or VERDICTS.index(verdict) > VERDICTS.index(self.verdicts[key][0]):
            self.verdicts[key] = (verdict, reason)
