"""`facerec evaluate`: run an experiment, and write its table, scores, report and charts."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, partial
from itertools import accumulate, zip_longest
from typing import IO, Any

import click
lazy from rich.cells import cell_len

from .. import core
from ..core.errors import counted
from ..report.text import printable
from . import options
from .output import csv_line, note, print_errors, print_line, styled, table, write_all
lazy from ..core.evaluation.experiment import Evaluation, Scores
lazy from ..core.evaluation.results import Result
lazy from ..report import tables
lazy from ..report.files import check_distinct, check_suffix, replacing
lazy from ..report.page import render
lazy from ..report.plots import write_figures
lazy from .plugins import reporting_plugin_errors, with_plugins

SCORE_FIELDS = ("method", "probes", "degrade", "split", "image", "truth", "person", "score")
PAIR_SCORE_FIELDS = ("a", "b", "same", "status", "score")
PAIR_SETTINGS = ("pairs", "fmr", "network", "detector")
PAIR_PARAMETERS = (*PAIR_SETTINGS, "gallery", "form", "scores", "jobs", "scheduler")


@click.command("evaluate", short_help="Measure methods on your own images, or on a benchmark.")
@click.argument("gallery", type=options.ANY_PATH)
@click.argument("probes", nargs=-1, type=options.ANY_PATH)
@click.option(
    "--strangers", type=options.ANY_PATH, metavar="DIR", help="People who are not enrolled."
)
@options.method(
    "Repeatable; all means every named method.", multiple=True, default=["auto"], show_default=True
)
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py:NAME",
    help="Run this Python file, and compare the Recipe that it calls NAME too. Repeatable.",
)
@options.format_option("latex", "markdown")
@options.fpir
@options.closed_set
@click.option(
    "--protocol",
    type=options.ANY_PATH,
    metavar="NAME|FILE.csv",
    help="Split GALLERY as a published experiment does: yale-b, yale-b-10, orl, ar-expression, "
    "ar-disguise, feret-pose, feret or fei. A CSV file describes your own.",
)
@click.option(
    "--train", type=click.IntRange(1), metavar="N", help="Enroll N random photos of each person."
)
@click.option(
    "--repeats", type=click.IntRange(1, 1000), metavar="R", help="With --train: draw R splits."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="S", help="For splits and degradations."
)
@click.option(
    "--degrade",
    multiple=True,
    metavar="KIND:AMOUNT",
    help="Damage the probes: block, noise, scarf, sunglasses or dark with a share, resolution "
    "with HxW, or blur with pixels. Commas make a sweep. Repeatable.",
)
@click.option("--scores", type=options.NEW_FILE, metavar="FILE.csv", help="Export every score.")
@click.option(
    "--report",
    type=options.NEW_FILE,
    metavar="FILE.html",
    help="Write a page of curves and mistakes.",
)
@click.option(
    "--figures",
    type=options.FOLDER,
    metavar="DIR",
    help="Write each chart as a PDF, with its legend.",
)
@click.option("--no-faces", is_flag=True, help="Keep pictures, names and paths out of the report.")
@click.option(
    "--min-rank1", type=float, metavar="SHARE", help="Exit with 3 if any rank-1 is lower."
)
@click.option(
    "--pairs",
    type=options.ANY_PATH,
    metavar="FILE",
    help="Measure verify on LFW's pairs.txt, or a CSV of a, b and same, with paths in GALLERY.",
)
@options.fmr
@options.network
@options.network_input
@options.detector
@options.jobs
@options.scheduler
def command(
    methods: tuple[str, ...],
    plugins: tuple[str, ...],
    form: str,
    scores: str | None,
    report: str | None,
    figures: str | None,
    no_faces: bool,
    min_rank1: float | None,
    pairs: str | None,
    fmr: float,
    jobs: int | None,
    scheduler: str | None,
    **arguments: Any,
) -> int:
    """Enroll GALLERY in memory and search for PROBES, each a folder of people.

    With no PROBES it cross-validates the gallery, leaving people out in turn to
    play strangers.

    \b
    Examples:
      facerec evaluate people/
      facerec evaluate gallery/ probes/ --strangers others/ --report report.html
      facerec evaluate gallery/ probes/ --method all --degrade block:0,0.2,0.4
      facerec evaluate CroppedYale/ --protocol yale-b-10 --method all --format latex
      facerec evaluate gallery/ probes/ --method lrc --plugin mine.py:edges
      facerec evaluate lfw/ --pairs pairs.txt
    """
    if min_rank1 is not None and not 0 <= min_rank1 <= 1:
        raise click.UsageError("--min-rank1 is a share from 0 to 1, such as 0.99.")
    if no_faces and not report:
        raise click.UsageError("--no-faces needs --report.")
    check_suffix("--report", report, ".html")
    check_suffix("--scores", scores, ".csv")
    check_distinct({"--report": report, "--scores": scores, "--figures": figures})
    if pairs is not None:
        return _evaluate_pairs(click.get_current_context())
    if options.is_given("fmr"):
        raise click.UsageError("--fmr needs --pairs; a search's rate is --fpir.")
    compared = with_plugins(methods, plugins)
    workers = options.workers(jobs, scheduler)
    with (  # The outputs are opened first, so that a bad path costs no work.
        replacing(report, "<!doctype html>") if report else nullcontext() as page,
        replacing(scores, csv_line(SCORE_FIELDS)) if scores else nullcontext() as export,
    ):
        if export:
            print(csv_line(SCORE_FIELDS), file=export)
        if figures:
            os.makedirs(figures, exist_ok=True)
        on_scores = partial(_export_scores, export) if export else None
        with reporting_plugin_errors(plugins):
            evaluation = core.evaluate(
                methods=compared, workers=workers, on_scores=on_scores, **arguments
            )
        if page:
            page.write(render(evaluation, workers, show_faces=not no_faces))
    if figures:
        note(f"{figures}: {counted(write_figures(evaluation, figures), 'figure')}")

    note(*evaluation.notes)
    print_errors(evaluation.errors)
    records = [result.record() for result in evaluation.results]
    if form == "table":
        _show_results(evaluation)
    elif form in ("latex", "markdown"):
        lines = tables.latex if form == "latex" else tables.markdown
        print_line("\n".join(lines(tables.comparison_table(evaluation))))
    else:
        write_all(form, list(records[0]), records)

    if min_rank1 is not None:
        short = [r for r in records if r["rank1"] < min_rank1 * r["total"] - 1e-9 or not r["total"]]
        for r in short:
            note(f"{r['method']} on {r['probes']}: only {r['rank1']} of {r['total']} ranked first")
        if short:
            return options.NOT_MET
    return options.SOME_UNREADABLE if evaluation.errors else 0


def _export_scores(file: IO[str], probe: Scores) -> None:
    """Write one probe's scores as CSV, with a row for each enrolled person."""
    result, outcome, people, scores = probe
    degrade = result.degradation and str(result.degradation)
    head = csv_line(
        [result.method, result.probes, degrade, outcome.split, outcome.image, outcome.truth]
    )
    rows = zip(map(_quoted, people), scores.tolist(), strict=True)
    file.write("".join(f"{head},{person},{score:.8g}\n" for person, score in rows))


@cache
def _quoted(person: str) -> str:
    """Quote a name for CSV. The same few names fill most of the file, so they are cached."""
    return csv_line([person])


def _show_results(evaluation: Evaluation) -> None:
    """Print the table, the people who are most often confused, and a legend."""
    results, closed = evaluation.results, evaluation.closed
    is_one_set = len(tables.group_by_probes(results)) == 1
    legend = _show_one_set(results, closed) if is_one_set else _show_several_sets(evaluation)
    confused = sum((result.confusions() for result in results), Counter()).most_common(3)
    for number, ((truth, taken), count) in enumerate(confused):
        title = "" if number else "most confused:"
        print_line(printable(f"{title:15}{truth} taken for {taken} ({count})"))
    print_line("")
    print_line(legend)
    if not closed and not any(result.strangers for result in results):
        print_line("named right: ranked first, and sure enough to keep strangers out at --fpir.")


def _show_one_set(results: Sequence[Result], closed: bool) -> str:
    """Print the table for a single set of probes, and return its legend.

    Each method has a row, with its rates, their 95% intervals and its time for one probe.
    """
    print_line(styled(printable(tables.heading(results[0])), "cyan"))
    records, measures = [result.record() for result in results], tables.measures_of(results, closed)
    header = ["method", *(measure.removesuffix(" named") for measure in measures), "ms"]
    counts = [tables.MEASURES[measure] for measure in measures]
    rows = []
    for record in records:
        shares = (tables.percent(record[part], record[whole]) for part, whole in counts)
        rows.append([record["method"], *shares, f"{record['ms_per_probe']:.1f}"])
    table(header, rows, right=header[1:])
    for record in records:
        if record["rank1_std"] is not None:
            mean, deviation = 100 * record["rank1_mean"], 100 * record["rank1_std"]
            spread = f"{mean:.1f} ± {deviation:.1f} over {record['splits']} splits"
            print_line(printable(f"{record['method']}: rank-1 is {spread}"))
    strangers = " strangers: how many got a name." * ("strangers" in header)
    return f"Percent (95% interval).{strangers} ms: a probe on one core."


def _show_several_sets(evaluation: Evaluation) -> str:
    """Print a column for each set of probes, and return the legend."""
    results, closed = evaluation.results, evaluation.closed
    groups = tables.group_by_probes(results)
    header, rows, labels = tables.comparison_table(evaluation)
    sizes = {"probes": [len(group[0].known) for group in groups]}
    if len(tables.measures_of(results, closed)) == len(tables.MEASURES):
        sizes["strangers"] = [len(group[0].strangers) for group in groups]
    rows += [[f"({name})", *[""] * (labels - 1), *map(str, sizes[name])] for name in sizes]
    _print_in_parts(list(zip_longest(header, *rows, fillvalue="")), labels)
    splits = len({outcome.split for outcome in results[0].known})
    spread = f" ±: the deviation over {counted(splits, 'split')}." * (splits > 1)
    return ("Rank-1, in percent." if closed else "In percent.") + spread


def _print_in_parts(columns: list[tuple[str, ...]], labels: int) -> None:
    """Print a table, split into several if it is wider than the terminal.

    The first `labels` columns name the rows, and are repeated in each part.
    """
    widths = accumulate(2 + max(cell_len(printable(cell)) for cell in each) for each in columns)
    room = shutil.get_terminal_size().columns
    fitting = max(labels + 1, sum(width - 2 <= room for width in widths))
    header, *rows = zip(*columns[:fitting], strict=True)
    table(header, rows, right=header[labels:])
    if columns[fitting:]:
        print_line("")
        _print_in_parts(columns[:labels] + columns[fitting:], labels)


def _evaluate_pairs(context: click.Context) -> int:
    """Run `evaluate --pairs`, which measures `verify` on a list of pairs. Return the exit code."""
    given, scores, form = context.params, context.params["scores"], context.params["form"]
    for parameter in context.command.params:
        if parameter.name not in PAIR_PARAMETERS and options.is_given(parameter.name or ""):
            name = parameter.opts[-1] if isinstance(parameter, click.Option) else "PROBES"
            raise click.UsageError(f"--pairs does not go with {name}.")
    if form in ("latex", "markdown"):
        raise click.UsageError(f"--pairs does not go with --format {form}.")
    workers = options.workers(given["jobs"], given["scheduler"])
    with replacing(scores, csv_line(PAIR_SCORE_FIELDS)) if scores else nullcontext() as export:
        settings = {name: given[name] for name in PAIR_SETTINGS}
        evaluation = core.evaluate_pairs(given["gallery"], workers=workers, **settings)
        if export:
            print(csv_line(PAIR_SCORE_FIELDS), file=export)
            for (a, b, same, _), answer in zip(evaluation.pairs, evaluation.answers, strict=True):
                print(csv_line([a, b, int(same), answer.status, answer.score]), file=export)
    print_errors(evaluation.errors)
    record = evaluation.record()
    if form == "table":
        _show_pairs(record)
    else:
        write_all(form, list(record), [record])
    return options.SOME_UNREADABLE if evaluation.errors else 0


def _show_pairs(record: dict[str, Any]) -> None:
    """Print how many pairs of each kind were accepted, and the accuracy."""
    print_line("{total:,} pairs: {no_face:,} with no face, {errors:,} unreadable".format(**record))
    print_line(f"called the same at --fmr {record['fmr']:g}:")
    for kind, title in (("same", "one person"), ("different", "two people")):
        accepted, pairs = record[f"{kind}_accepted"], record[f"{kind}_pairs"]
        if pairs:
            print_line(
                f"  {accepted / pairs:7.2%}  of the pairs of {title} ({accepted:,} of {pairs:,})"
            )
    if record["accuracy"] is not None:
        print_line(
            f"accuracy {record['accuracy']:.2%}, each fold at the threshold that suits the others"
        )
