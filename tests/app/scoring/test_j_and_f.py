import json
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from maskscope.app.commands import score
from maskscope.app.options.common import Options, TruthOptions
from maskscope.app.projects.range_edits import mark_absent
from maskscope.app.scoring.j_and_f import FrameMeasures, TrackTally
from maskscope.app.scoring.map_options import IGNORED
from support.desktop import viewer
from support.projects import open_project, write_project
from support.videos import write_video


def bar(left, right, id=1, shape=(480, 854)):
    ids = np.zeros(shape, np.int32)
    ids[:, left:right] = id
    return ids


def measured(true, predicted):
    return FrameMeasures.of(true, predicted).by_id[1]


@pytest.mark.parametrize(
    ("true", "predicted", "j", "f"),
    [
        ((100, 200), (108, 208), 92 / 108, 1),
        ((100, 200), (109, 209), 91 / 109, 0),
        ((100, 200), (100, 300), 1 / 2, 1 / 2),
        ((0, 200), (100, 200), 1 / 2, 2 / 3),  # the picture's edge is no boundary
        ((0, 854), (0, 854), 1, 1),
        ((0, 854), (0, 427), 1 / 2, 0),
        ((0, 0), (5, 9), 0, 0),
        ((5, 9), (0, 0), 0, 0),
    ],
)
def test_boundaries_match_within_eight_pixels_at_davis_size(true, predicted, j, f):
    assert measured(bar(*true), bar(*predicted)) == pytest.approx((j, f))


def test_ignored_pixels_are_background():
    true = bar(100, 200) + bar(200, 300, IGNORED)
    assert measured(true, bar(100, 300)) == pytest.approx((1 / 2, 1 / 2))


def test_any_masks_score_as_by_dilating_their_boundaries_with_a_disc():
    def boundary(mask):
        wide = np.pad(mask, (0, 1), "edge")
        return np.any([mask != other for other in (wide[1:, :-1], wide[:-1, 1:], wide[1:, 1:])], 0)

    random, disc = np.random.default_rng(0), np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
    for level in np.linspace(0.45, 0.53, 10):
        masks = ndimage.gaussian_filter(random.random((2, 150, 240)), (0, 4, 4)) > level
        a, b = map(boundary, masks)
        shares = [ndimage.binary_dilation(x, disc)[y].mean() for x, y in ((a, b), (b, a))]
        expected = masks.all(0).sum() / masks.any(0).sum(), 2 * np.prod(shares) / sum(shares)
        assert measured(*masks.astype(np.uint8)) == pytest.approx(expected)


def test_the_mean_is_over_the_first_frames_objects_and_without_the_outer_frames():
    first, second, later, empty = bar(100, 200), bar(400, 500, 2), bar(600, 700, 3), bar(0, 0)
    frames = {
        7: (first + later, bar(100, 300)),  # the second object is rightly gone
        90: (first, empty),
        4: (first + second, first + bar(700, 800, 9)),
        3: (first + second, empty),
    }
    tally = TrackTally()
    tally.add(4, FrameMeasures.of(first + second, second))
    assert (tally.scores().mean, "needs three" in tally.scores().note) == (None, True)
    for index, pair in frames.items():
        tally.add(index, FrameMeasures.of(*pair))
    scores = tally.scores()
    assert scores.objects == {1: (0.75, 0.75), 2: (0.5, 0.5)}
    assert (scores.mean.j_and_f, scores.note.endswith("left out: 3.")) == (0.625, True)


@pytest.fixture
def project(tmp_path, tiny):
    """The cup is half missed on frame 1, and wholly on the last. The plate is always right."""
    (tmp_path / "truth").mkdir()
    for frame, (left, right) in enumerate([(0, 16), (4, 36), (8, 24), (40, 50)]):
        ids = bar(left, right, 1, (64, 128)) + bar(64 + 4 * frame, 80 + 4 * frame, 2, (64, 128))
        Image.fromarray(np.uint8(ids)).save(tmp_path / "truth" / f"{frame}.png")
    video = write_video(tmp_path / "v.mp4", 4)
    return write_project(tmp_path / "p.maskscope", video, tiny, 4)


@pytest.fixture
def printed(project, tmp_path, capsys):
    def run(as_json, **options):
        given = Options(str(project), backend="cpu", **options)
        score.run(given.settings(TruthOptions(tmp_path / "truth")), as_json)
        return capsys.readouterr().out

    return run


def test_score_gives_them(printed):
    figures = json.loads(printed(as_json=True))
    assert [figures[key] for key in ("j", "f", "j_and_f", "frames")] == [0.875, 0.875, 0.875, 4]
    assert figures["objects"][0] == {"id": 1, "j": 0.75, "f": 0.75, "j_and_f": 0.75}
    assert printed(as_json=False, start=1).startswith("J&F 1.0000 (J 1.0000, F 1.0000)")


def test_the_window_gives_them(display, project, tmp_path):
    with viewer(display, project, "--truth=truth", cwd=tmp_path, CUDA_VISIBLE_DEVICES="") as window:
        window.click("Score all frames")
        for text in ("4 of 4 frames", "J&F 0.8750", "J 0.8750, F 0.8750"):
            window.rect(text)


def test_frames_on_which_all_objects_are_absent_count(project, printed, home):
    with closing(open_project(project, home)) as document:
        for tracked in document.editor.objects:
            document.editor.apply(mark_absent(tracked, range(2, 4)))
        document.save()
    figures = json.loads(printed(as_json=True))
    assert (figures["frames"], figures["j_and_f"]) == (4, (0.5 + 0 + 1 + 0) / 4)
