"""The text that a run prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Output:
    """The text of a run. Notes are shown even under `quietly`, once for each line of the script."""

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self.write = write
        self.pieces: list[str] = []
        self.notes: dict[tuple[str, str], None] = {}
        self.quiet = False
        self.place = ""

    def show(self, text: str, end: str = "\n") -> None:
        self.pieces.append(text + end)
        if self.write:
            self.write(text + end)

    def say(self, text: str = "", end: str = "\n") -> None:
        if not self.quiet:
            self.show(text, end)

    @contextmanager
    def silenced(self, quiet: bool) -> Iterator[None]:
        before, self.quiet = self.quiet, quiet
        try:
            yield
        finally:
            self.quiet = before

    def note(self, text: str) -> None:
        if (self.place, text) not in self.notes:
            self.notes[self.place, text] = None
            self.show(f"note: {text}")
