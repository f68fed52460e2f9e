"""Scores a model's masks against ground truth. Needs neither a display nor GL."""

import json
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from maskscope.app.commands.headless import open_headless
from maskscope.app.options.settings import Settings
from maskscope.app.runtime.console import print_messages
from maskscope.app.runtime.output_problems import OutputProblems
from maskscope.app.scoring.average_precision import InstanceTruth
from maskscope.app.scoring.iou import Summary
from maskscope.app.scoring.j_and_f import Measures
from maskscope.app.scoring.scorer import Scorer
from maskscope.app.scoring.truth import Truth
from maskscope.interop.profiling.meter import Traffic
from maskscope.interop.system.errors import InputError
from maskscope.models.model import Role
from maskscope.render.readback import Readback
from maskscope.render.textures import Content


def run(settings: Settings, as_json: bool) -> None:
    if settings.truth is None:
        raise InputError("There is nothing to score against; give the label pictures with --truth.")
    names, problems = defaultdict[Scorer, tuple[str, ...]](tuple), OutputProblems()
    with (
        open_headless(settings, drawing=False, needs_masks=True) as headless,
        closing(Readback(headless.machine.gpu, headless.meter, Traffic.EXPORT)) as readback,
    ):
        truth = headless.truth
        assert truth is not None
        engine = headless.engine
        models = [each for each in (engine.model, engine.companions.get(Role.BESIDE)) if each]
        for model in models:
            if model.why_no_masks:
                raise InputError(f"{model.name}: {model.why_no_masks}")
        scorers = [Scorer(truth) for _ in models]
        last = max(truth.files) + 1
        end = min(last, settings.start + settings.frames) if settings.frames else last
        wanted = [index for index in truth.files if settings.start <= index < end]
        if not wanted:
            raise InputError("No frame within --start and --frames has a label picture.")
        # A model that remembers nothing need not see the frames before.
        first = settings.start if settings.needs_earlier_frames else wanted[0]
        if picture := headless.source.picture(first):
            results = replace(headless, first=picture).results("Scoring", wanted[-1] + 1 - first)
            with closing(results):
                for result in results:
                    for scorer, side in zip(scorers, result.sides, strict=True):
                        counts = scorer.add(side, readback, headless.objects)
                        print_messages(*problems.note(counts, side.layer, side.picture.index))
                        names[scorer] = Content.of(side).names
    print_messages(*dict.fromkeys(note for scorer in scorers for note in scorer.notes))
    if isinstance(truth, InstanceTruth):
        found = [_precision_figures(scorer, truth, len(wanted)) for scorer in scorers]
    else:
        found = [_pixel_figures(s, truth, len(wanted), names[s]) for s in scorers]
    tables = list(map(_precision_table if isinstance(truth, InstanceTruth) else _table, found))
    if len(models) > 1:
        found[0]["beside"] = {"model": models[1].name, **found[1]}
        tables = [f"{each.name}\n{table}" for each, table in zip(models, tables, strict=True)]
    print(json.dumps(found[0], indent=2) if as_json else "\n\n".join(tables))


def _precision_figures(scorer: Scorer, truth: InstanceTruth, wanted: int) -> dict[str, Any]:
    if not (scorer.detections and scorer.detections.frames):
        raise InputError("No frame was scored: the annotated ones lie past the last frame.")
    frames, boxes, masks = scorer.detections.summary()
    if missed := wanted - frames:
        print_messages(f"{missed} images were left out: their frames are damaged or past the end.")
    of_masks = masks.by_category if masks else [None] * len(truth.categories)
    rows = zip(truth.categories, boxes.by_category, of_masks, strict=True)
    return {
        "frames": frames,
        "box_ap": boxes.measures["ap"],
        "mask_ap": masks.measures["ap"] if masks else None,
        "boxes": boxes.measures,
        "masks": masks.measures if masks else None,
        "classes": [
            {"id": id, "name": name, "box_ap": box_ap, "mask_ap": mask_ap}
            for (id, name), box_ap, mask_ap in rows
            if box_ap is not None
        ],
    }


def _precision_table(figures: dict[str, Any]) -> str:
    def cells(*values: float | None) -> str:
        return "".join(" " * 9 if value is None else f"{value:>9.4f}" for value in values)

    boxes, masks, title = figures["boxes"], figures["masks"] or {}, f"{'boxes':>9}{'masks':>9}"
    lines = [
        f"COCO's measures of the detections above the threshold, in {figures['frames']} frames"
    ]
    lines += ["", title, *(f"{cells(boxes[key], masks.get(key))}  {key}" for key in boxes)]
    lines += [
        "",
        title,
        *(f"{cells(c['box_ap'], c['mask_ap'])}  {c['name']}" for c in figures["classes"]),
    ]
    return "\n".join(lines)


def _pixel_figures(
    scorer: Scorer, truth: Truth, wanted: int, names: tuple[str, ...]
) -> dict[str, Any]:
    summary = scorer.pixels.summary()
    if not summary.pixels:
        raise InputError(
            "No pixel was scored: the label pictures lie past the last frame, or all is ignored."
        )
    if missed := wanted - summary.frames:
        print_messages(
            f"{missed} label pictures were left out: their frames are damaged or past the end."
        )
    if summary.tracks and summary.tracks.note:
        print_messages(summary.tracks.note)
    return _figures(summary, truth, names)


def _measures(measures: Measures | None) -> dict[str, float | None]:
    return {key: getattr(measures, key) if measures else None for key in ("j", "f", "j_and_f")}


def _figures(summary: Summary, truth: Truth, names: tuple[str, ...]) -> dict[str, Any]:
    objects = summary.tracks.objects if summary.tracks else {}
    return {
        "frames": summary.frames,
        "pixels": summary.pixels,
        "ignored_pixels": summary.ignored_pixels,
        "mean_iou": summary.mean_iou,
        "pixel_accuracy": summary.accuracy,
        **_measures(summary.tracks.mean if summary.tracks else None),
        "objects": [{"id": id, **_measures(each)} for id, each in objects.items()],
        "classes": [
            {**asdict(c), "name": (names[c.id] if c.id < len(names) else "") or None, "iou": c.iou}
            for c in summary.classes
        ],
        "worst_frames": [
            {"frame": frame.index, "truth": truth.files[frame.index].name, "wrong": frame.wrong}
            for frame in summary.worst
        ],
    }


def _table(figures: dict[str, Any]) -> str:
    lines = [
        f"mean IoU {figures['mean_iou']:.4f}, with {figures['pixel_accuracy']:.4%} of "
        f"{figures['pixels']:,} pixels right in {figures['frames']} frames",
        f"{figures['ignored_pixels']:,} more pixels were ignored, or outside the crop",
        "",
        f"{'id':>5}{'IoU':>9}{'true pixels':>16}{'predicted':>16}",
    ]
    for c in figures["classes"]:
        cells = f"{c['id']:>5}{c['iou']:>9.4f}{c['true_pixels']:>16,}{c['predicted_pixels']:>16,}"
        lines.append(f"{cells}  {c['name'] or ''}".rstrip())
    if objects := figures["objects"]:
        lines[:0] = [
            f"J&F {figures['j_and_f']:.4f} (J {figures['j']:.4f}, F {figures['f']:.4f}), "
            "without the background and the first and last frames"
        ]
        lines += ["", f"{'id':>5}{'J&F':>9}{'J':>9}{'F':>9}"]
        lines += [f"{o['id']:>5}{o['j_and_f']:>9.4f}{o['j']:>9.4f}{o['f']:>9.4f}" for o in objects]
    if worst := figures["worst_frames"]:
        lines += ["", f"{'frame':>5}{'wrong':>9}"]
        lines += [f"{f['frame']:>5}{f['wrong']:>9.3%}  {f['truth']}" for f in worst]
        lines += [
            "",
            f"To see one: shot --frame {worst[0]['frame']} --out F.png, with these options.",
        ]
    return "\n".join(lines)
