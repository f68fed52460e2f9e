"""A seeded run of what a user might do, against the real session, pipeline and panels."""

import ctypes
import gc
import json
import re
import threading
import zlib
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from imgui_bundle import ImVec2, imgui

from maskscope.app.playback.pacing import Pace
from maskscope.app.projects.drawing import Polygon, Stroke
from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.machine import DECODERS, ROUTES
from maskscope.app.ui.pages import LOOK, MODEL, OBJECTS, SPEED, Page
from maskscope.app.ui.screen import Screen
from maskscope.models.model import Role
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.spans import Spans
from maskscope.render.gl_objects import Target
from maskscope.render.style import Edges, Effect, Style, View
from support.annotations import yolo_row
from support.detectors import write_colour_detector
from support.running import eventually

# The answers to actions that make no sense at the moment.
REFUSALS = re.compile(
    "There is no mask to exclude|Select an object|At most|No tracked frame|is still on its way"
    "|have changed meanwhile|no up-to-date mask to review|would be absent wherever"
    "|a click or a box would discard it|has no other candidates|the effect is now on all"
    "|Labels are imported as objects for SAM"
)
_MOST_OBJECTS, _VISIT = 4, 50


class _HeapInfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def _allocated_bytes():
    """Unlike resident memory, it does not grow with the holes in glibc's heap."""
    info = ctypes.CDLL(None).mallinfo2
    info.restype = _HeapInfo
    fields = info().fields
    return fields[4] + fields[7]  # in mappings of their own, and in the arenas


class Files(NamedTuple):
    """What a user opens. The first source and model are where stock is taken."""

    sources: list
    models: list
    detector: str
    labels: str

    @staticmethod
    def extras(folder):
        rows = folder / "labels"
        rows.mkdir(exist_ok=True)
        (rows / "00002.txt").write_text(yolo_row(0, 8, 8, 40, 30))
        return str(write_colour_detector(folder / "detector.onnx")), rows


def summary(scene):
    """A checksum of what the user has made of the objects."""
    facts = [
        (o.id, o.absent, o.reviewed, [(f, p.points, p.box, p.mask) for f, p in prompts])
        for o in scene.objects
        for prompts in [sorted(o.prompts.items())]
    ]
    return zlib.crc32(json.dumps(facts, default=_plain).encode())


def _plain(value):
    if isinstance(value, Point):
        return float(value.x), float(value.y), value.include
    return value.bounds if isinstance(value, Spans) else zlib.crc32(value.pixels().tobytes())


class User:
    def __init__(self, session, seed, files, backends, slow_share):
        self.session, self.done, self.errors = session, Counter(), []
        self._random, self._parts = np.random.default_rng(seed), ExitStack()
        self._actions = np.random.default_rng(seed)  # apart, since timing changes the other draws
        self._files, self._backends = files, backends
        self._sources, self._models = files.sources, files.models
        self._screen = self._parts.enter_context(closing(Screen(session)))
        self._target = self._parts.enter_context(
            closing(Target(session.player.display.textures.context))
        )
        self._size = 900, 600
        quick = {"seek": 4, "step": 3, "play": 2, "click": 4, "hover": 2, "edit": 4, "look": 2}
        slow = {"open": 3, "route": 2, "decoder": 2, "backend": 0.5, "model": 1, "detector": 1}
        quick |= {"draw": 2, "mark": 1, "import_labels": 0.7, "track_all": 0.7, "effects": 1.5}
        self._weights = {**quick, "resize": 1, "wait": 2} | {
            n: w * slow_share for n, w in slow.items()
        }

    def _pick(self, options):
        return options[self._random.integers(len(options))]

    def _shape(self):
        width, height = self.session.player.display.picture.size
        x, y = self._random.random(2) * (width - 2, height - 2)
        return self._pick([Point(x, y), Point(x, y, False), (x / 2, y / 2, x + 1, y + 1)])

    def seek(self):
        self.session.player.pipeline.seek(int(self._random.integers(70)))

    def step(self):
        self.session.player.pipeline.step(self._pick((-1, 1)))

    def play(self):
        self.session.player.chosen_pace = self._pick(list(Pace))
        self.session.player.toggle_play(self._pick((-1, 1, 1)))

    def click(self):
        if tracking := self.session.player.tracking:
            objects = tracking.editor.objects
            tracking.editor.select(self._pick([*objects, *[None] * (len(objects) < _MOST_OBJECTS)]))
            tracking.add(self.session.player.display.picture, self._shape())

    def hover(self):
        if tracking := self.session.player.tracking:
            tracking.hover(self.session.player.display.picture, self._shape())

    def edit(self):
        if tracking := self.session.player.tracking:
            frame = self.session.player.display.picture.index
            changes = (
                Editor.outdate_masks,
                lambda editor: editor.clear_prompt(frame),
                lambda editor: editor.cycle_candidate(frame),
                lambda e: e.remove(self._pick(e.objects)) if e.objects else None,
            )
            edits = (partial(tracking.edit, change) for change in changes)
            self._pick([tracking.undo, tracking.undo, tracking.redo, *edits])()

    def draw(self):
        if tracking := self.session.player.tracking:
            picture, objects = self.session.player.display.picture, tracking.editor.objects
            path = [tuple(at) for at in self._random.random((3, 2)) * picture.size]
            tracking.editor.select(self._pick(objects) if objects else None)
            tracking.draw(picture, self._pick([Stroke(path, 9), Polygon(path)]))

    def mark(self):
        player = self.session.player
        if (tracking := player.tracking) and tracking.editor.selected:
            here = player.display.picture.index
            self._pick([lambda: tracking.toggle_absence(here), player.review.accept])()

    def import_labels(self):
        tracking, importer = self.session.player.tracking, self.session.importer
        if tracking and len(tracking.editor.objects) < _MOST_OBJECTS and not importer.progress:
            importer.start(self._files.labels)

    def track_all(self):
        if self.session.player.tracking and self.session.objects:
            self.session.player.toggle_track_all()

    def detector(self):
        if self.session.player.tracking and not self.session.runtime.is_busy:
            path = None if self.session.player.detects else self._files.detector
            self.session.runtime.use_companion(Role.DETECTOR, path)

    def effects(self):
        style, pick = self.session.style, self._pick
        self.session.style = replace(
            style,
            edges=Edges(pick([False, True]), pick([0, 2.0]), pick([0, -2, 3])),
            effects=style.effects.changed(pick([None, 1, 2]), pick([None, *Effect])),
            background=pick([None, (0, 99, 0), Path(self._sources[-1]).with_suffix(".mp4")]),
        )

    def look(self):
        self.session.look.show(self._pick(list(View)))
        self._screen.pages.open_tab(self._pick([OBJECTS, LOOK, MODEL, SPEED]))
        self._screen.pages.current = self._pick([Page.MAIN, *Page])

    def resize(self):
        self._size = tuple(map(int, self._random.integers((1, 1), (1200, 800))))

    def wait(self):
        settle_paused(self.session)

    def open(self):
        self.session.open(self._pick(self._sources))

    def route(self):
        routes = [name for name in ROUTES if self.session.runtime.machine.check(name).available]
        self.session.player.switch_route(self._pick(routes))

    def decoder(self):
        self.session.runtime.choose_decoder(self._pick(("auto", DECODERS[1])))

    def backend(self):
        self.session.runtime.choose_backend(self._pick(self._backends))

    def model(self):
        self.session.open(self._pick(self._models))

    def _redraw(self):
        session = self.session
        session.update()
        self.errors += [
            m.text for m in session.messages if m.is_error and not REFUSALS.search(m.text)
        ]
        session.messages.clear()
        imgui.get_io().display_size = ImVec2(*self._size)
        self._screen.draw(target=self._target)
        session.player.after_swap()

    def act(self, count):
        names, weights = list(self._weights), np.array(list(self._weights.values()))
        for name in self._actions.choice(names, count, p=weights / weights.sum()):
            getattr(self, name)()
            self.done[str(name)] += 1
            is_away = self.session.runtime.backend != self._backends[0]
            if is_away and self.done.total() % _VISIT == 0:  # or the CPU would take all the time
                self.session.runtime.choose_backend(self._backends[0])
            self._redraw()

    def take_stock(self):
        """In one and the same state, so that two counts can be compared.

        That has no objects and nothing to undo, since each prompt holds its picture.
        """
        session = self.session
        session.importer.stop()
        session.runtime.use_companion(Role.DETECTOR, None)
        settle_paused(session)  # or an object might still be added behind our back
        for document in session.documents._documents:
            for tracked in document.editor.objects:
                document.editor.remove(tracked)
            document.editor._undo_stack.clear()
        session.open(self._sources[0])
        session.open(self._models[0])
        settle_paused(session)
        session.runtime.choose_backend(self._backends[0])
        session.runtime.choose_decoder("auto")
        session.player.switch_route("auto")
        self._size, background = (900, 600), Path(self._sources[-1]).with_suffix(".mp4")
        session.style = Style(edges=Edges(True), background=background)
        for view in View:
            session.look.show(view)
            settle_paused(session)
            self._redraw()
        gc.collect()
        context, gpu = session.player.display.textures.context, session.runtime.machine.gpu
        return {
            "host MiB": round(psutil.Process().memory_info().rss / 2**20),
            "allocated MiB": round(_allocated_bytes() / 2**20),
            "GPU MiB": round(gpu.used_bytes() / 2**20) if gpu else 0,
            "threads": threading.active_count(),
            "all threads": psutil.Process().num_threads(),
            "files": psutil.Process().num_fds(),
            **Counter(type(gl_object).__name__ for gl_object in context.objects),
        }

    def close(self):
        self._parts.close()


def settle_paused(session):
    """A source that opens starts to play."""

    def is_idle():
        session.update()
        if session.player.position.playing:
            session.player.pipeline.pause()
        return session.player.position.finished and not session.busy

    eventually(is_idle, "the session to rest")
