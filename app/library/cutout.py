"""Provides a camera's cut-out as a texture, computed on other threads."""

import os
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Unpack

from maskscope.app.library.base import Route
from maskscope.app.library.look import LookOptions, with_look
from maskscope.app.library.models import ModelOptions, PathOrName, onnx_spec
from maskscope.app.library.overlay import Texture, TextureRenderer
from maskscope.app.media.opening import SourceOptions, open_source
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.loading import LoadRequest, load_model
from maskscope.app.runtime.machine import AUTO
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import CancelledError
from maskscope.models.model import traits_of
from maskscope.render.style import Style, View, default_hidden


class _Options(ModelOptions, LookOptions, total=False):
    pass


class Cutout(TextureRenderer):
    """Plays a camera, a stream or a file through a model, and cuts out its background.

    It returns at once: the source opens and the model loads in the background. A file loops.
    """

    backend: str | None = None
    """The backend that runs the model, once it has loaded."""

    def __init__(
        self,
        source: PathOrName = "camera",
        model: PathOrName = "person",
        *,
        mirror: bool = False,
        backend: str = "auto",
        route: Route = "auto",
        device: int | None = None,
        **options: Unpack[_Options],
    ) -> None:
        look: Any = {k: v for k, v in options.items() if k in LookOptions.__optional_keys__}
        own: Any = {k: v for k, v in options.items() if k not in look}
        style = with_look(Style(View.CUTOUT), look)
        self._style = replace(style, view=View.PICTURE) if style.background else style
        super().__init__(draws=True)
        self._is_closing, self._started = False, Future[None]()

        def start() -> None:
            try:
                self._start(os.fsdecode(source), SourceOptions(mirror=mirror), model, backend, own)
            except Exception as error:
                self._started.set_exception(error)
            else:
                self._started.set_result(None)

        with self._building(device) as parts:
            self._open_display(parts, route, wake=lambda: None)
            self._pipeline = parts.enter_context(closing(Pipeline(self._meter)))
            self._background_parts = parts.enter_context(ExitStack())
            self._loading = threading.Lock()  # not held while the source opens, which may hang
            parts.callback(self._stop_loading)
            threading.Thread(target=start, name="starter", daemon=True).start()

    def _stop_loading(self) -> None:
        self._is_closing = True
        with self._loading:
            pass

    def _raise_if_closing(self, progress: str | None) -> None:
        if progress and self._is_closing:
            raise CancelledError("It was closed.")

    def _start(
        self,
        text: str,
        source_options: SourceOptions,
        model: PathOrName,
        backend: str,
        options: ModelOptions,
    ) -> None:
        machine, pipeline = self._machine, self._pipeline
        source, first = open_source(text, 0, source_options)
        with self._loading, ExitStack() as rollback:
            rollback.callback(source.close)
            self._raise_if_closing("Loading")
            source.set_warning_listener(self._note)
            spec = onnx_spec(model, options, progress := self._raise_if_closing)
            request = LoadRequest(spec, backend)
            loaded = load_model(machine, request, self._meter, progress, pipeline.use_engine)
            if not traits_of(loaded.info).gives_masks:
                raise InputError(f"{spec.name} gives no classes and no matte to cut out.")
            engine = loaded.engine
            self._note(*loaded.warnings, machine.choose_decoder(AUTO, source, engine.backend))
            loaded.cpu_check.run_in_background(self._background_parts, self._note)
            self.backend, pipeline.looping = engine.backend, True
            pipeline.set_pace(Pace.REALTIME)
            pipeline.set_source(source, first)
            rollback.pop_all()

    def update(self) -> Texture | None:
        """Returns the newest cut-out, or None before the first. It never waits for a new one.

        It raises any error from the background. A lost camera is tried again, with a note.
        """
        with self._entered():
            if self._started.done():
                self._started.result()
            if error := self._pipeline.take_error():
                raise error
            if result := self._pipeline.take():
                with result:
                    hidden = default_hidden(result.scores.names if result.scores else ())
                    self._style = replace(self._style, hidden=hidden or Style.hidden)
                    self._present(result, self._style, result.picture.timestamp)
            elif (shown := self._display.picture) and self._background.is_busy:
                self._background.update(self._style, shown.timestamp)
                self._display.draw(self._style)
        return self._texture
