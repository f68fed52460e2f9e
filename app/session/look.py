"""Holds the window's style, and completes it for each frame."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from maskscope.app.options.settings import Settings
from maskscope.app.runtime.background_feed import BackgroundFeed
from maskscope.app.runtime.messages import Messages
from maskscope.app.runtime.styling import unknown_subject, with_objects
from maskscope.app.session.player import Player
from maskscope.app.session.runtime_controller import RuntimeController
from maskscope.app.session.sending import Sending
from maskscope.interop.system.errors import InputError
from maskscope.models.model import Role
from maskscope.render.palette import colour_of
from maskscope.render.style import Effects, Style, View

_PROPOSED = 150, 155, 165  # the colour of what Find all proposes, until it is chosen


class Look:
    """It belongs to the GL thread; close it before the player."""

    def __init__(
        self,
        player: Player,
        runtime: RuntimeController,
        messages: Messages,
        settings: Settings,
        wake: Callable[[], None],
    ) -> None:
        self._player, self._runtime, self._messages = player, runtime, messages
        self.style = self._last_drawn = settings.style()
        self.is_solo = False  # only the selected object is shown
        self.is_bare = settings.is_bare  # the window has no widgets
        self.background = BackgroundFeed(player.display, wake)
        self.sending = Sending(player.display, messages)
        self.awaits_own_model = True  # the next one to load is that which the style was made for
        self._unchecked = settings.look.effects  # until there are masks

    def use_model(self, given: Style | None) -> None:
        """`given` is the style that the model would start with, if it has other classes."""
        if given:
            effects = given.effects if self.awaits_own_model else self.style.effects.for_all()
            if effects != self.style.effects:
                self._messages.warn("This model has other classes, so the effect is now on all.")
            self.style = replace(self.style, hidden=given.hidden, effects=effects)
        self.awaits_own_model &= self._runtime.model is None  # a tracker is preceded by none

    def forget_objects(self) -> None:
        """Puts an effect for one object on all, since its id will be another's."""
        if any(
            subject and isinstance(subject, int) for subject, _ in self.style.effects.by_subject
        ):
            self._messages.warn("This source has other objects, so the effect is now on all.")
            self.style = replace(self.style, effects=self.style.effects.for_all())

    def show(self, view: View) -> None:
        """Chooses the view, and turns off the wrong-pixel display if that is shown."""
        stays = self.style.shows_verdicts and self._player.scoring.evaluation is None
        self.style = replace(self.style, view=view, shows_verdicts=stays)

    @property
    def hidden(self) -> frozenset[int]:
        """The ids that are not drawn. Solo changes neither the project nor its exports."""
        tracking = self._player.tracking
        if self.is_solo and tracking and (selected := tracking.editor.selected):
            return frozenset({0, *(o.id for o in tracking.editor.objects)} - {selected.id})
        return self.style.hidden

    @property
    def drawn_style(self) -> Style:
        """The style, with the objects' colours, solo and the hover preview."""
        player, style, source = self._player, self.style, self._player.position.source
        if self._last_drawn.is_live and not player.shows_current_source:
            return self._last_drawn  # the last source's frame stays hidden
        is_camera = source is not None and source.live
        is_live = is_camera or self.is_bare or self.sending.target is not None
        if is_live and style.effects and self._runtime.is_busy:  # the frame may be the next model's
            style = replace(style, effects=style.effects.for_all())
        if player.tracking is None:
            self._last_drawn = with_objects(style, (), is_live)
            return self._last_drawn
        editor, picture = player.tracking.editor, player.display.picture
        present = editor.annotations.scene.present(picture.index if picture else 0)
        colour = editor.selected.colour if editor.selected else colour_of(editor.next_id)
        style = with_objects(style, present, is_live)
        self._last_drawn = replace(
            style,
            hidden=self.hidden,
            expected=style.expected if is_camera else frozenset(),
            colours=(*style.colours, *((o.id, _PROPOSED) for o in player.find_all.not_chosen)),
            preview=colour if editor.annotations.hover and not self.is_bare else None,
        )
        return self._last_drawn

    @property
    def window_style(self) -> Style:
        """As `drawn_style`, but the user sees a live picture that waits for its first click."""
        may_show = self._player.display.content.awaits_prompt and not self.is_bare
        return replace(self.drawn_style, is_live=False) if may_show else self.drawn_style

    def update(self, is_new: bool) -> bool:
        """Adds the background and sends the frame. Returns whether it or the background is new."""
        display, source = self._player.display, self._player.position.source
        if not (display.picture and source):
            return is_new
        try:
            is_new |= self.background.update(self.style, display.picture.timestamp)
        except InputError as error:
            self._messages.warn(str(error))
        self._check_effects()
        if annotations := self._player.position.annotations:
            annotations.keeps_false_starts = bool(self.style.effects)
        if self.sending.target:
            self.sending.update(self.drawn_style, source.rate, is_new)
        return is_new

    def _check_effects(self) -> None:
        """Puts a given effect on all if it names nothing, since it may be a misspelling."""
        content, tracking = self._player.display.content, self._player.tracking
        if not (self._unchecked and self._runtime.loaded) or content.lacks_masks:
            return
        effects, self._unchecked = self._unchecked, Effects()
        objects = tracking.editor.objects if tracking else ()
        detector = self._runtime.companions.get(Role.DETECTOR)
        if problem := unknown_subject(effects, content, objects, detector):
            self._messages.warn(f"{problem} The effect is on all instead.")
            self.style = replace(self.style, effects=self.style.effects.for_all())

    def close(self) -> None:
        with closing(self.background):
            self.sending.close()
