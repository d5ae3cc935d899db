"""`python -m benchmarks [SECTION ...]` prints the table of ratios."""

import importlib
import statistics

import click

from benchmarks.timing import table

SECTIONS = {
    "peers": "peers.rows",
    "shapes": "peers.other_shapes",
    "breadth": "breadth.rows",
    "models": "more_models.rows",
    "interfaces": "interfaces.rows",
    "lasso": "lasso_family.rows",
    "forests": "forests.rows",
    "forest-memory": "forests.memory",
    "r": "against_r.rows",
    "did": "staggered.rows",
    "startup": "startup.rows",
    "growth": "growth.rows",
    "large": "large.rows",
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
def main(sections: tuple[str, ...]) -> None:
    """Time the given sections, or all of them."""
    ratios = {}
    for section in sections or SECTIONS:
        module, _, function = SECTIONS[section].partition(".")
        rows = list(getattr(importlib.import_module(f"benchmarks.{module}"), function)())
        click.echo(f"### {section}\n\n{table(rows)}\n")
        ratios[section] = [row.ratio for row in rows]
    if "peers" in ratios and "shapes" in ratios:
        mean = statistics.geometric_mean(ratios["peers"] + ratios["shapes"])
        click.echo(f"The geometric mean of peers and shapes is {mean:.3g}x.")


if __name__ == "__main__":
    main()
