"""Knows the multiples that a free input size must often be, since networks halve and double it."""

from maskscope.models.onnx.input_detection import Inputs
from maskscope.models.onnx.output_spec import OutputSpec

# Each multiple, with a small side that no later one divides. 14 is a transformer's patch.
TRIAL_SIDES = {1: 163, 2: 166, 4: 164, 8: 184, 14: 182, 16: 176, 32: 160, 64: 192, 128: 384}


def rounded_size(inputs: Inputs, multiple: int) -> tuple[int, int]:
    """Returns the nearest size whose free sides are multiples. A tie goes to the smaller."""
    assert inputs.picture is not None
    width, height = (
        max(1, (side + (multiple - 1) // 2) // multiple) * multiple if is_free else side
        for side, is_free in zip(inputs.picture.size, inputs.free_sides, strict=True)
    )
    return width, height


def size_doubts(inputs: Inputs, output: OutputSpec) -> list[str]:
    """Returns a doubt if the model has rounded its free size, and so dropped or added an edge."""
    if not (inputs.picture and inputs.has_free_size):
        return []
    size, given = inputs.picture.size, output.shape_chw[:0:-1]
    for multiple in (64, 32, 16, 8):
        pairs = zip(size, given, strict=True)
        if given != size and all(
            b % multiple == 0 and abs(a - b) < min(multiple, a / 4) for a, b in pairs
        ):
            return [
                f"{output.name!r} is {given[0]}×{given[1]} for an input of {size[0]}×{size[1]}, so "
                f"it may not line up with the picture; --size {given[0]}x{given[1]} settles it."
            ]
    return []
