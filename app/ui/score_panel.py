"""The side panel's page for scoring against ground truth."""

from dataclasses import replace

from imgui_bundle import ImVec2, imgui

from maskscope.app.scoring.average_precision import InstanceTruth, Precisions
from maskscope.app.scoring.iou import Summary
from maskscope.app.scoring.j_and_f import TrackScores
from maskscope.app.scoring.truth import TruthRequest
from maskscope.app.session.session import Session
from maskscope.app.ui import names, theme, widgets
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.models.model import Role

_INTRODUCTION = (
    "Compares the masks with label pictures, which are matched by file stem or frame number. "
    "Give it PyTorch's predictions to check an export."
)
_J_AND_F = (
    "DAVIS's measures of the objects' regions (J) and boundaries (F), without the first and last "
    "scored frames"
)
_FILES = "Which files of the folder and its subfolders count, as in *_labelIds.png"
_IGNORE = "Values, colours or class names that do not count, or none. Left empty: 255."
_MAP = (
    "From the label pictures' values, colours or names to the model's classes: 255=1, 1-150=0-149, "
    "0=ignore, #ff0000=car; or a file of those, or a class table"
)


def draw(session: Session, dialog: FileDialog) -> None:
    scoring, source = session.player.scoring, session.player.position.source
    widgets.heading(
        "Annotations" if scoring.request and scoring.request.is_coco else "Label pictures"
    )
    truth = scoring.evaluation.truth if scoring.evaluation else None
    if truth is None:
        widgets.text(_INTRODUCTION, theme.DIM, 0)
    else:
        folder = truth.request.folder
        room = imgui.get_content_region_avail().x
        widgets.text(widgets.fitted(f"{len(truth.files)} in {folder.name or folder}", room))
        widgets.tooltip(str(folder))
    request = scoring.request
    live = "A live source has no label pictures." if source and source.live else ""
    if widgets.button(
        "Choose a folder", "", widgets.share_of_row(2) if request else -1, why_not=live
    ):
        dialog.ask_for(
            "Choose the folder of label pictures",
            lambda path: scoring.load(TruthRequest(path)),
            is_folder=True,
        )
    if session.runtime.traits.detects and not request:
        if widgets.button("Choose a COCO file", "For the detector's AP", -1, why_not=live):
            dialog.ask_for("Choose a COCO file", lambda path: scoring.load(TruthRequest(path)))
    elif request:
        imgui.same_line()
        if widgets.button("Stop scoring", "Playback is faster without it", -1):
            scoring.end()
        _settings(session, request)
        _results(session)


def _settings(session: Session, request: TruthRequest) -> None:
    scoring = session.player.scoring
    scored = scoring.evaluation
    if not request.is_coco:
        if (typed := widgets.field("Files", request.pattern, _FILES)) is not None:
            scoring.load(replace(request, pattern=typed))
        if (typed := widgets.field("Ignore", request.ignore, _IGNORE)) is not None:
            scoring.load(replace(request, ignore=typed))
        if (typed := widgets.field("Map", request.mapping, _MAP)) is not None:
            scoring.load(replace(request, mapping=typed))
    if scoring.refusal:
        kept = " The score below is from before." if scored else ""
        widgets.text(scoring.refusal + kept, theme.WARNING, 0)
    for note in scored.notes if scored else ():
        widgets.text(note, theme.WARNING, 0)


def _results(session: Session) -> None:
    scoring, picture = session.player.scoring, session.player.display.picture
    if not (scored := scoring.evaluation):
        return
    widgets.heading("Score")
    has_masks = session.player.display.classes or session.objects
    no_masks = "" if has_masks else "There are no masks to score."
    label, hint = "Score all frames", "Runs every labelled frame, as fast as it goes"
    if scoring.is_running:
        label, hint = "Pause", "What has been scored stays"
    if widgets.button(f"{label}###sweep", hint, widgets.share_of_row(2), why_not=no_masks):
        scoring.stop_run() if scoring.is_running else scoring.start_run()
    imgui.same_line()
    shows = session.style.shows_verdicts
    hint = "Orange is wrong, grey right and blue ignored (E)"
    why_not = "COCO's AP has no wrong pixels." if scored.truth.request.is_coco else ""
    if widgets.button("Wrong pixels", hint, -1, shows and not why_not, why_not):
        session.style = replace(session.style, shows_verdicts=not shows)
    tally, problems = scored.tally, scored.problems
    if problems:
        widgets.text(f"Not scored: {len(problems)}. {problems[min(problems)]}", theme.WARNING, 0)
    if isinstance(scored.truth, InstanceTruth):
        _precisions(scored.precisions[0], scored.truth)
    elif picture:
        here = tally.frames.get(picture.index)
        unscored = "not scored" if picture.index in scored.truth.files else "no label picture"
        if scored.is_recurrent and not session.player.display.content.has_verdicts:
            here = None  # it was reached with another state
        state = f"{here.wrong:.3%} wrong" if here else unscored
        widgets.text(f"Frame {picture.index}: {state}", theme.DIM)
    if (other := session.runtime.companions.get(Role.BESIDE)) and scored.headline(1):
        widgets.text(f"{other.name}: {scored.headline(1)}", theme.DIM, 0)
    summary = tally.summary()
    if summary.tracks:
        _tracks(summary.tracks)
    if summary.mean_iou is not None:
        widgets.text(f"Mean IoU {summary.mean_iou:.4f}", theme.BRIGHT)
        widgets.tooltip("Over the classes that occur. It starts anew when the model changes.")
        imgui.same_line()
        widgets.text_right(f"{summary.frames} of {len(scored.truth.files)} frames", theme.DIM)
        _worst(session, summary)
        _classes(session, summary)


def _precisions(found: Precisions | None, truth: InstanceTruth) -> None:
    if found is None:
        widgets.text("The AP is worked out when playback rests.", theme.DIM, 0)
        return
    widgets.text(f"{found.frames} of {len(truth.files)} frames", theme.DIM)
    for title, each in (("Boxes", found.boxes), ("Masks", found.masks)):
        if each and each.measures["ap"] is not None:
            widgets.text(f"{title}: AP {each.measures['ap']:.4f}", theme.BRIGHT)
            widgets.tooltip("COCO's average precision, of the detections above the threshold")
            imgui.same_line()
            widgets.text_right(f"AP50 {each.measures['ap50']:.4f}", theme.DIM)
    widgets.heading("Box AP by class")
    room = imgui.get_content_region_avail().x - widgets.em(4)
    for (_, name), precision in zip(truth.categories, found.boxes.by_category, strict=True):
        if precision is not None:
            widgets.text(widgets.fitted(name, room))
            imgui.same_line()
            widgets.text_right(f"{precision:.4f}")


def _tracks(tracks: TrackScores) -> None:
    if mean := tracks.mean:
        widgets.text(f"J&F {mean.j_and_f:.4f}", theme.BRIGHT)
        widgets.tooltip(_J_AND_F)
        imgui.same_line()
        widgets.text_right(f"J {mean.j:.4f}, F {mean.f:.4f}", theme.DIM)
    if tracks.note:
        widgets.text(tracks.note, theme.DIM, 0)


def _worst(session: Session, summary: Summary) -> None:
    if summary.worst:
        widgets.heading("Worst frames (W)")
    for frame in summary.worst:
        if imgui.selectable(f"Frame {frame.index}", frame.index == session.player.position.index)[
            0
        ]:
            session.player.scoring.go_to(frame.index)
        imgui.same_line()
        widgets.text_right(f"{frame.wrong:.3%} wrong")


def _classes(session: Session, summary: Summary) -> None:
    objects = summary.tracks.objects if summary.tracks else {}
    widgets.heading("IoU by class")
    room, clipper = imgui.get_content_region_avail().x, imgui.ListClipper()
    clipper.begin(len(summary.classes))
    while clipper.step():
        for score in summary.classes[clipper.display_start : clipper.display_end]:
            name, colour = names.of_id(session, score.id)
            square = ImVec2(widgets.em(), widgets.em())
            flags = imgui.ColorEditFlags_.no_tooltip
            imgui.color_button(f"##{score.id}", theme.of_rgb(colour), flags, square)
            imgui.same_line()
            widgets.text(widgets.fitted(name, room - widgets.em(5.5)))
            own = objects.get(score.id)
            widgets.tooltip(
                f"{name} (id {score.id}): {score.true_pixels:,} true pixels, "
                f"{score.predicted_pixels:,} predicted, {score.right_pixels:,} in both"
                + (f". J {own.j:.4f}, F {own.f:.4f}" if own else "")
            )
            imgui.same_line()
            widgets.text_right(f"{score.iou:.4f}")
