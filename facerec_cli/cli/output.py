"""Print results to standard output, and notes, errors and progress bars to standard error."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
lazy import csv
lazy import json

import click
lazy from rich import progress as bars
lazy from rich.cells import cell_len
lazy from rich.console import Console

from ..report.text import printable

type Row = Mapping[str, object]
FORMULA_STARTS = ("=", "+", "-", "@")

SECONDS_BEFORE_BAR = 0.5
PARAMETER = re.compile(r"(?<= )`([a-z_]+)`(?![^ ,;.:)])")


def print_line(line: str) -> None:
    """Print a line in UTF-8 whatever the locale, and flush it for the next program in a pipe."""
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


def styled(text: str, colour: str | None = None, bold: bool = False) -> str:
    """Colour the text, if it is going to a terminal that wants colours."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=colour, bold=bold or None)


def json_text(value: object) -> str:
    """Encode as JSON, also escaping the characters that could control a terminal."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(
        "[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", text
    )


def plain(value: object) -> str:
    """Convert a field to text: lists as JSON, booleans in lower case, and None as nothing."""
    if isinstance(value, list | tuple):
        return json_text(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def tsv_line(values: Iterable[object]) -> str:
    """Join fields with tabs, escaped so that `printf %b` restores them. An empty one is `-`."""
    return "\t".join(printable(plain(value).replace("\\", "\\\\")) or "-" for value in values)


def csv_cell(value: object) -> str:
    """Format a value for CSV, with control characters other than newlines escaped.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    text = "\n".join(map(printable, plain(value).split("\n")))
    is_formula = isinstance(value, str) and text.lstrip().startswith(FORMULA_STARTS) and text != "-"
    return "'" + text if is_formula else text


def csv_line(values: Iterable[object]) -> str:
    """Join fields into one row of CSV, with no line ending."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(csv_cell, values))
    return line.getvalue()[:-1]


def padded(text: str, columns: int, right: bool = False) -> str:
    """Pad the text with spaces to fill this many columns of a terminal."""
    gap = " " * (columns - cell_len(text))
    return gap + text if right else text + gap


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()
) -> None:
    """Print aligned columns. Those that `right` names are aligned to the right."""
    cells = [list(header), *([printable(plain(value)) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        parts = (
            padded(text, w, name in right)
            for text, w, name in zip(row, widths, header, strict=True)
        )
        print_line(styled("  ".join(parts).rstrip(), bold=number == 0))


def record_writer(
    form: str, fields: Sequence[str], tsv_fields: Sequence[str] = ()
) -> Callable[[Row], None]:
    """Return a function that prints one record as `tsv`, `csv` or `jsonl`.

    Only CSV has a header, which is printed now. CSV shows `fields`, TSV shows `tsv_fields` if they
    are given, and JSON shows the whole record.
    """
    if form == "jsonl":
        return lambda row: print_line(json_text(row))
    if form == "tsv":
        return lambda row: print_line(tsv_line(map(row.get, tsv_fields or fields)))
    print_line(csv_line(fields))
    return lambda row: print_line(csv_line(map(row.get, fields)))


def write_all(
    form: str, fields: Sequence[str], rows: Iterable[Row], right: Sequence[str] = ()
) -> None:
    """Print records as a table, TSV or CSV of these `fields`, or whole as JSON lines."""
    if form == "table":
        table(fields, ([row[name] for name in fields] for row in rows), right)
        return
    write = record_writer(form, fields)
    for row in rows:
        write(row)


def with_options(message: str) -> str:
    """Replace each parameter in a message, such as `closed_set`, with its option, --closed-set."""
    return PARAMETER.sub(lambda match: "--" + match[1].replace("_", "-"), message)


def note(*messages: str) -> None:
    """Print remarks for the user to standard error, one a line."""
    for message in messages:
        print(printable(with_options(message)), file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    """Print an error to standard error, after the program's name."""
    click.echo(f"{click.style('facerec:', fg='red')} {printable(with_options(message))}", err=True)


def print_errors(errors: Mapping[str, str]) -> None:
    """Say why each of these paths could not be read."""
    for path, why in errors.items():
        print_error(f"{path}: {why}")


def progress[T](results: Iterable[T], title: str, total: int | None) -> Iterable[T]:
    """Pass the results on, and show a bar on a terminal if they are slow to come."""
    return _with_bar(iter(results), title, total) if sys.stderr.isatty() else results


def _with_bar[T](results: Iterator[T], title: str, total: int | None) -> Iterator[T]:
    """Yield the results, and start a progress bar once they have been slow to come."""
    start, done = time.monotonic(), 0
    for result in results:
        yield result
        done += 1
        if time.monotonic() - start > SECONDS_BEFORE_BAR:
            break
    else:
        return

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        yield from bar.track(results, total, done, description=printable(title))
