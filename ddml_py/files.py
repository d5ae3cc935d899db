"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ddml_py.errors import DDMLError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ddml-") as folder:
            draft = Path(folder, target.name)
            yield draft
            draft.replace(target)
    except OSError as error:
        raise DDMLError(f"Cannot write {target}: {error.strerror or error}.") from error
