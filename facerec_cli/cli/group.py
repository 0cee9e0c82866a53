import click

from .. import core
from ..core.errors import counted
from ..report.text import printable
from . import options
from .output import say
from .terminal import complain


@click.command("group", short_help="Sort unlabelled photos into a folder for each person.")
@click.argument("photos", nargs=-1, required=True, type=options.ANY_PATH)
@click.option(
    "-o", "--output", required=True, type=options.ANY_PATH, metavar="DIR", help="Where to write."
)
@options.faces
@options.detector
@options.jobs
def command(
    photos: tuple[str, ...], output: str, faces: str, detector: str, jobs: int | None
) -> int:
    """Write each face in PHOTOS as a crop into DIR/person-001/, person-002/ and
    so on, the largest group first. Rename the folders, then enroll them.

    \b
    Example:
      facerec group ~/Pictures -o people/
    """
    result = core.group(
        photos, output, main_only=faces == "main", detector=detector, workers=options.workers(jobs)
    )
    for path, why in result.errors.items():
        complain(f"{path}: {why}")
    sizes = result.sizes
    found = f"{counted(sum(sizes), 'face')} in {counted(len(sizes), 'group')}"
    rest = f"{sizes.count(1):,} of a single face; {counted(result.no_face, 'photo')} with no face"
    say(f"{printable(output)}: {found} ({rest})")
    return options.SOME_UNREADABLE if result.errors else 0
