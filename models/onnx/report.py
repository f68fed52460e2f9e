"""Reports what was inferred about a model and why, for `inspect` and the window."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from maskscope.models.onnx.header import format_shape
from maskscope.models.onnx.heads.kinds import HEADS
from maskscope.models.onnx.output_spec import OutputSpec
from maskscope.models.onnx.plan import Plan


@dataclass(frozen=True)
class Row:
    name: str
    shape: tuple[int, ...]  # at run time, with no free axes
    dtype: str | None
    layout: str | None
    kind: str
    why: str

    @property
    def summary(self) -> str:
        return " ".join(filter(None, [format_shape(self.shape), self.layout, self.dtype]))


def format_numbers(numbers: Iterable[float]) -> str:
    return ",".join("1/255" if number == 1 / 255 else f"{number:.7g}" for number in numbers)


def input_rows(plan: Plan, outputs: Sequence[OutputSpec]) -> list[Row]:
    inputs, shapes = plan.inputs, {output.name: output.shape for output in outputs}
    found: dict[str, tuple[tuple[int, ...], str | None, str]] = {
        **{value.name: (value.shape, None, "values") for value in inputs.values},
        **{
            p.name: (p.shape, str(p.layout), "picture")
            for v in inputs.values
            if v.file and (p := v.as_picture)
        },
        **{state.name: (shapes[state.output], None, "state") for state in inputs.states},
    }
    if picture := inputs.picture:
        found[picture.name] = picture.shape, str(picture.layout), "picture"
    return [
        Row(t.name, found[t.name][0], str(t.dtype), *found[t.name][1:], inputs.reasons[t.name])
        for t in plan.header.inputs
    ]


def output_rows(plan: Plan, outputs: Sequence[OutputSpec]) -> list[Row]:
    fed_back, rows = {state.output for state in plan.inputs.states}, []
    for o in outputs:
        kind, why = str(o.kind or ("state" if o.name in fed_back else "other")), o.why
        if o.kind in HEADS and HEADS[o.kind].takes_scores:
            why += f"; read as {'probabilities' if o.probabilities else 'logits'}"
        dtype = None if o.dtype is None else str(o.dtype)
        rows.append(Row(o.name, o.shape, dtype, o.layout and str(o.layout), kind, why))
    return rows


def origin_of(plan: Plan, key: str) -> str:
    """Returns where the value of the setting `key` came from, in words."""
    if key in ("scale", "mean", "std") and plan.takes_bytes:
        return "the input's type"
    if key == "size" and not plan.inputs.has_free_size:
        return "the graph"
    if layer := plan.merged.layers.get(key):
        return layer.origin
    is_guess = key in ("size", "labels") or (
        plan.is_guessed and key in ("scale", "mean", "std", "bgr")
    )
    return "a guess" if is_guess else "the default"
