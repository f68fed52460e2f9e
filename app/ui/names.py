"""What the window calls things."""

from maskscope.render.style import View

CHOICES = {"cuda": "CUDA", "cpu": "CPU", "zero-copy": "Zero-copy", "copy": "Copy"}
VIEWS = {
    View.OVERLAY: ("Overlay", "Each class in its colour, over the picture"),
    View.OUTLINE: ("Outline", "Only the edges of each class"),
    View.MASK: ("Mask", "The classes alone, without the picture"),
    View.CONFIDENCE: ("Confidence", "The top class's probability, from 0 (violet) to 1 (yellow)"),
    View.BLUR: ("Blur", "Blurs the hidden classes"),
    View.CUTOUT: ("Cut-out", "Makes the hidden classes transparent"),
}


def class_name(label: int, names: tuple[str, ...]) -> str:
    return names[label] if label < len(names) else f"Class {label}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
