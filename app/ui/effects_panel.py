"""The Look tab's section that blurs, pixelates or fills objects and classes."""

from dataclasses import replace

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.models.tracking.prompts import DEFAULT_CATEGORY
from maskscope.render.style import Effect, Effects, Subject, View

_CHOICES = {
    None: ("Off", "No effect of its own"),
    Effect.BLUR: ("Blur##effect", "A blur that grows with the object"),
    Effect.PIXELATE: ("Pixelate", "Blocks that grow with the object"),
    Effect.FILL: ("Fill", "Black"),
}


def _name_of(session: Session, subject: Subject) -> str:
    if isinstance(subject, int):
        number = subject + session.player.display.content.has_boxes
        name = names.of_id(session, number)[0]
        return name if name.endswith(f" {subject}") else f"{name} ({subject})"
    return "All" if subject is None else f"Every {subject}"


def _subjects(session: Session) -> list[Subject]:
    """Returns the frame's objects and their categories, or else the model's classes."""
    player, content = session.player, session.player.display.content
    if player.tracking:
        present = player.tracking.editor.annotations.scene.present(player.position.index)
        categories = sorted({tracked.category.casefold() for tracked in present})
        return [
            None,
            *(tracked.id for tracked in present),
            *categories * (categories != [DEFAULT_CATEGORY]),
        ]
    if content.names or content.has_boxes or not player.display.counts:
        return [None, *range(len(content.names[content.has_boxes :]))]
    return [None, *(n for n, pixels in enumerate(player.display.counts.pixels) if pixels)]


class EffectsPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._subject: Subject = None

    def _use(self, effects: Effects) -> None:
        style = self._session.style
        is_first = effects and not style.effects and style.view == View.OVERLAY
        view = View.PICTURE if is_first else style.view
        self._session.style = replace(style, effects=effects, view=view)

    def draw(self, why_not: str) -> None:
        widgets.heading("Effects that hide")
        session, effects = self._session, self._session.style.effects
        subjects = {_name_of(session, subject): subject for subject in _subjects(session)}
        hint = "Whom the buttons below are for"
        if name := widgets.combo("For", [*subjects], _name_of(session, self._subject), hint):
            self._subject = subjects[name]
        (labels, hints), kinds = zip(*_CHOICES.values(), strict=True), [*_CHOICES]
        current = kinds.index(dict(effects.by_subject).get(self._subject))
        chosen = widgets.switch(labels, current, hints, dict.fromkeys((1, 2, 3), why_not), 4)
        if chosen is not None:
            self._use(effects.changed(self._subject, kinds[chosen]))
        if effects:
            self._list(effects)
            self._amounts(session.style.effects)

    def _list(self, effects: Effects) -> None:
        for n, (subject, effect) in enumerate(effects.by_subject):
            if widgets.button(f"{icons.ICON_FA_XMARK}###remove {n}", "Remove it", is_flat=True):
                self._use(effects.changed(subject, None))
            imgui.same_line()
            words = f"{_name_of(self._session, subject)}: {effect}"
            widgets.text(widgets.fitted(words, widgets.share_of_row(1)))

    def _amounts(self, effects: Effects) -> None:
        hint = "Each 25% doubles the size of the blur and the blocks"
        percent = widgets.slider("Strength", round(100 * effects.strength), (0, 100), "%", hint)
        if percent is not None:
            self._use(replace(effects, strength=percent / 100))
        hint = "How far they reach past each object, as a share of its size"
        percent = widgets.slider("Margin", round(100 * effects.margin), (0, 100), "%", hint)
        if percent is not None:
            self._use(replace(effects, margin=percent / 100))
        if effects.strength < Effects.strength:
            widgets.text("Below 50%, a face or a number may show.", theme.WARNING, wrap_at=0)
