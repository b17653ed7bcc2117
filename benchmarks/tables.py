"""The one way in which benchmarks print their figures, and pass or fail."""

import sys

import numpy as np


class Table:
    """A Markdown table, printed row by row. `Table.missed` says whether any row of any table has failed."""

    missed = False

    def __init__(self, *headings):
        print("\n| " + " | ".join(map(str, headings)) + " |\n" + "|---" * len(headings) + "|")

    def row(self, *cells, met=None):
        """`met` is None for a figure that has no bound."""
        failed = met is not None and not met
        texts = (f"{cell:.3f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells)
        print("| " + " | ".join(texts) + " **fails**" * failed + " |", flush=True)
        Table.missed |= failed


def report(rows, headings=("Check", "Result", "Bound")):
    """Print a table whose rows end with whether they are within their bound, and exit with 1 if not."""
    table = Table(*headings)
    for *cells, met in rows:
        table.row(*cells, met=met)
    sys.exit(Table.missed)
