"""Opens what every command starts from: the source, the ground truth, the document, a window."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from maskscope.app.imports.coco_truth import open_truth
from maskscope.app.imports.importing import prepare_import
from maskscope.app.imports.labels import Defaults
from maskscope.app.media.blank import BlankSource
from maskscope.app.media.live_source import Timeouts
from maskscope.app.media.opening import DEMOS, GL_DEMO, open_source
from maskscope.app.media.source import Source
from maskscope.app.options.settings import Settings
from maskscope.app.projects.document import Document
from maskscope.app.projects.editor import Editor, GivenPrompt
from maskscope.app.projects.opening import project_beside
from maskscope.app.projects.range_edits import mark_absent
from maskscope.app.runtime.console import print_messages, progress_bar
from maskscope.app.scoring.scorer import AnyTruth
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl import prime
from maskscope.interop.gl.context import GlContext
from maskscope.interop.gl.window import WindowContext
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError, UnavailableError
from maskscope.models.nn.workspace import HostWorkspace

_Context = TypeVar("_Context", bound=GlContext)
_UNATTENDED = Timeouts(give_up_after=60)  # a script must not wait for ever on a stream that is gone
_GIVE_PROMPT = "give a --point, a --box, --annotations or --detector, or another --model"


def lazy_context(stack: ExitStack, open_context: Callable[[], _Context]) -> Callable[[], _Context]:
    """Returns a function that opens the context on first use, so bad input is reported first."""
    return cache(lambda: stack.enter_context(closing(open_context())))


def open_inputs(
    settings: Settings,
    stack: ExitStack,
    context: Callable[[], GlContext],
    is_interactive: bool = False,
) -> tuple[Source, Picture]:
    """Checks the model's files, and returns the opened source with its first picture.

    Unless a user is watching (`is_interactive`), a lost stream is given up after a minute.
    """
    model, source = settings.load_request.combined(), settings.source
    if model:
        model.check_files()
    if source is None:
        assert model is not None
        size = model.open(HostWorkspace(Meter())).info.output_size
        blank = BlankSource(size, settings.start + (settings.frames or 1))
        return blank, blank.frame(settings.start)
    options = settings.options_to_open
    if not is_interactive:
        options = replace(options, timeouts=_UNATTENDED)
    new_context = context().context_factory() if source == GL_DEMO else None
    opened, first = open_source(source, settings.start, options, new_context)
    stack.callback(opened.close)
    if model:
        model.check_picture_size(first.size)
    return opened, first


def first_truth(settings: Settings, source: Source) -> AnyTruth | None:
    return open_truth(settings.truth, source) if settings.truth else None


def _import(path: Path, settings: Settings, document: Document, source: Source) -> None:
    editor, prompted = document.editor, {prompt.id for prompt in settings.prompts}
    defaults = Defaults(settings.start, 1, prompted | {tracked.id for tracked in editor.objects})
    project = settings.project.path if settings.project else None
    with progress_bar(f"Importing {path.name}") as advance:
        found = prepare_import(path, document, source, defaults, advance, project)
    for track in found.labels.tracks:
        if track.id in prompted and settings.start in track.masks:
            raise InputError(
                f"{path} has the mask of object {track.id} on frame {settings.start}; give the "
                "--point or --box another ID."
            )
    try:
        editor.apply(found.edit)
    except InputError as error:
        raise InputError(f"{path} is not imported. {error}") from error
    document.warnings += found.labels.notes


def _mark_absent(settings: Settings, editor: Editor, source: Source) -> None:
    for number, frames in settings.absent:
        if not (tracked := next((o for o in editor.objects if o.id == number), None)):
            raise InputError(f"There is no object {number} for --absent.")
        if not (source.live or list(source.timestamps([frames.start]))):
            raise InputError(f"{source.name} has no frame {frames.start} for --absent.")
        editor.apply(mark_absent(tracked, frames))


def first_document(
    settings: Settings, source: Source, first: Picture, config_dir: Path | None = None
) -> Document:
    """Makes the document from the project and the command line, or else from the demo."""
    prompts, project = settings.prompts, settings.project
    has_objects = prompts or project or settings.annotations or settings.finds_objects
    if settings.tracks and settings.source and not has_objects:
        prompts = (GivenPrompt(1, DEMOS[settings.source](first.index)),)
    with ExitStack() as rollback:
        # New prompts replace saved clicks and cannot be undone, so they go into a copy.
        is_copy = bool(config_dir and settings.has_edits)
        document = (
            project.open(source, None if is_copy else config_dir)
            if project
            else Document(settings.source, source)
        )
        if project and is_copy:
            document.warnings.append(
                f"The prompts go into a draft, and {project.path.name} stays as it is."
            )
        rollback.callback(document.close)
        if settings.annotations:
            _import(settings.annotations, settings, document, source)
        document.editor.add_initial_prompts(prompts, first, settings.categories)
        _mark_absent(settings, document.editor, source)
        document.editor.forget_undo()
        rollback.pop_all()
    return document


def how_to_prompt(settings: Settings) -> str:
    beside = None if settings.project else project_beside(settings.source)
    return f"for the objects of its project, give {beside} in its place" if beside else _GIVE_PROMPT


def require_masks(settings: Settings, document: Document) -> None:
    if settings.model is None:
        raise InputError("There are no masks without a model; give one with --model.")
    if settings.takes_prompts and not (document.editor.objects or settings.finds_objects):
        raise InputError(f"SAM 2.1 has nothing to track; {how_to_prompt(settings)}.")


def open_window(size: tuple[int, int], use_prime: bool) -> WindowContext:
    """Opens a window, with PRIME offload if that is wanted and works."""
    if not (use_prime and sys.platform == "linux" and prime.request_offload(os.environ)):
        return WindowContext(size)
    try:
        return WindowContext(size)
    except UnavailableError as error:
        prime.withdraw_offload(os.environ)
        window = WindowContext(size)
        print_messages(f"Going on without PRIME offload, which failed: {error}")
        return window
