"""Write annotated copies and explanations as the answers pass by."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.scoring.decision import Record
from ..core.tasks.explain import explain
from ..core.tasks.identify import Search
from ..core.tasks.searcher import Answer
from .annotation import annotated
from .drawing import encoded
from .explanation import sheet
from .files import Folder

Drawn = tuple[Folder, str, str, bytes]  # where, the stem, the suffix and the content


def illustrated(
    answers: Iterable[Answer], search: Search, annotate_in: str | None, explain_in: str | None
) -> Iterator[Answer]:
    copies, sheets = (Folder(path) if path else None for path in (annotate_in, explain_in))

    def draw(answer: Answer) -> tuple[Answer, list[Drawn]]:
        records, faces = answer.records, answer.faces
        stem, drawn = _stem(records[0]), []
        if copies and (picture := answer.picture()):
            drawn.append((copies, stem, ".jpg", encoded(annotated(picture, records), "JPEG")))
        for number, (record, face) in enumerate(zip(records, faces, strict=False), 1):
            if sheets and (album := search.album(record.candidates[0].person)):
                image = sheet(record, explain(search.searcher, face, album))
                drawn.append((sheets, f"{stem}-face{number}", ".png", encoded(image, "PNG")))
        return answer, drawn

    for answer, drawn in search.workers.map(draw, answers):
        for folder, stem, suffix, content in drawn:
            folder.add(stem, suffix, content)
        yield answer


def _stem(record: Record) -> str:
    stem = "stdin" if record.image == "-" else Path(record.image).stem
    if record.page:
        return f"{stem}-page{record.page}"
    return stem if record.time is None else f"{stem}-{record.time:g}s"
