"""Makes the edit that adds a file's or a folder's annotations to a document."""

from dataclasses import dataclass
from pathlib import Path

from maskscope.app.imports.formats import read_annotations
from maskscope.app.imports.labels import Defaults, Labels, too_many
from maskscope.app.imports.target import Report, Target
from maskscope.app.media.source import Source
from maskscope.app.projects.document import Document
from maskscope.app.projects.edit import Edit
from maskscope.app.projects.labels import add_labels
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import MAX_OBJECTS


@dataclass(frozen=True)
class Import:
    """Labels that have been read whole, and the edit that is yet to be applied."""

    labels: Labels
    edit: Edit

    @property
    def summary(self) -> str:
        objects, frames = len(self.labels.tracks), len(self.labels.times)
        return (
            f"Imported {objects} object{'s' * (objects > 1)} on {frames:,} "
            f"frame{'s' * (frames > 1)} from {self.labels.path.name or self.labels.path}."
        )


def _clip_names(document: Document, project: Path | None) -> list[str]:
    """Returns the names that our exports of several clips may have given this one."""
    folder = Path(document.address or "").parent.name
    return [f"{folder}-{document.stem}", *([project.stem] if project else []), document.stem]


def prepare_import(
    path: Path,
    document: Document,
    source: Source,
    defaults: Defaults,
    report: Report,
    project: Path | None = None,
) -> Import:
    """Reads the annotations, and changes nothing. Any thread may call it, while `source` plays."""
    editor, pictures = document.editor, document.origin.pictures
    if not document.origin.can_open_again:
        raise InputError(
            f"{path} cannot be imported, since {source.name} is live and gives no frame twice; "
            "record it first."
        )
    target = Target(source, editor.read_picture, report, _clip_names(document, project))
    labels = read_annotations(path, target, defaults)
    if len({o.id for o in editor.objects} | {t.id for t in labels.tracks}) > MAX_OBJECTS:
        raise too_many(path)
    times = labels.times
    edit = add_labels(editor, labels.tracks, times, lambda at: pictures.link(at, times[at]))
    return Import(labels, edit)
