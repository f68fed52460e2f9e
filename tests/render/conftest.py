from contextlib import closing

import pytest

from maskscope.interop.profiling.meter import Meter
from maskscope.render.display import Display


@pytest.fixture
def draw(context):
    with closing(Display(context, None, Meter(), "copy")) as display:

        def styled(result, style):
            display.present(result)
            display.draw(style)
            return display.read()

        yield styled
