"""A table to print, at Paddle's path."""

from collections.abc import Iterable


class Table:
    def __init__(self, table_heads: Iterable[object]) -> None:
        self.rows: list[list[str]] = []
        self.add_row(table_heads)

    def add_row(self, row_str: Iterable[object]) -> None:
        self.rows.append([str(cell) for cell in row_str])

    def print_table(self) -> None:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        lines = ["   ".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in self.rows]
        rule = "-" * len(lines[0])
        print(lines[0], rule, *lines[1:], rule, sep="\n")
