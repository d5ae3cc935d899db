"""The `ddml` command. Its modules import the estimators only when a command runs."""

import atexit
import gc
import io
import sys
import warnings
from typing import Any

import click

from ddml_py.call_stack import roomy
from ddml_py.cli.demo import demo
from ddml_py.cli.dofile import check, do, translate
from ddml_py.cli.fit import fit
from ddml_py.errors import DDMLError


class _Commands(click.Group):
    """Shows a user's mistake, and a warning, as one message with no traceback."""

    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A label must not end the run on a legacy console.
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(context)
            except DDMLError as error:
                raise click.ClickException(str(error)) from error
            except MemoryError as error:
                raise click.ClickException(f"The job does not fit in memory. {error}") from error


@click.group(cls=_Commands, commands=[demo, fit, do, check, translate])
@click.version_option(package_name="ddml_py")
def main() -> None:
    """Double/debiased machine learning, with the digits of Stata and R."""


@roomy
def run() -> None:
    """`main` as a whole process."""
    # Imports leave little garbage, and searching for it then and at exit would take a quarter of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    main(prog_name="ddml")
