from contextlib import closing

import pytest

from maskscope.interop.profiling.meter import Meter
from maskscope.render.display import Display


@pytest.fixture(params=["fragment", "compute"])
def copy_display(context, request, monkeypatch):
    """With each kind of shader, whichever this driver would get."""
    monkeypatch.setattr(context, "prefers_compute", request.param == "compute")
    with closing(Display(context, None, Meter(), "copy")) as opened:
        yield opened


@pytest.fixture
def draw(copy_display):
    def styled(result, style):
        copy_display.present(result)
        copy_display.draw(style)
        return copy_display.read()

    return styled
