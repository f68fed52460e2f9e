"""maskscope as a library. All that is public is named here; docs/library.md has examples.

Importing it opens no window and starts no CUDA context.
"""

from maskscope.app.library.cutout import Cutout
from maskscope.app.library.look import LookOptions
from maskscope.app.library.masks import Detection, Masks
from maskscope.app.library.models import ModelOptions, Segmenter, Tracker
from maskscope.app.library.overlay import Overlay, Texture
from maskscope.app.library.project import Project, ProjectObject
from maskscope.app.library.texture_input import TextureInput
from maskscope.interop.system.errors import (
    InputError,
    MaskscopeError,
    OwnershipError,
    UnavailableError,
)

__all__ = [
    "Cutout",
    "Detection",
    "InputError",
    "LookOptions",
    "Masks",
    "MaskscopeError",
    "ModelOptions",
    "Overlay",
    "OwnershipError",
    "Project",
    "ProjectObject",
    "Segmenter",
    "Texture",
    "TextureInput",
    "Tracker",
    "UnavailableError",
]
