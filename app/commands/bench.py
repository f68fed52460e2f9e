"""Decodes, segments and draws every frame offscreen, as fast as it goes."""

import json
from collections import deque
from contextlib import closing
from dataclasses import asdict
from typing import Any

from maskscope.app.commands.headless import HeadlessRun, open_headless
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pacing import Pace
from maskscope.app.runtime.console import print_messages
from maskscope.app.runtime.output_problems import OutputProblems
from maskscope.interop.profiling.meter import FrameRecord, Traffic
from maskscope.models.model import Role
from maskscope.render.gl_objects import Fence

_LIVE_FRAMES = 300


def run(settings: Settings, as_json: bool) -> None:
    with open_headless(settings, drawing=True) as headless:
        figures = _measure(headless, settings)
        sliced = [
            f"{s.name}: {len(s.nodes)} pieces of up to {max(s.pieces_ms):.2f} ms. {s.cost}"
            for s in headless.engine.runs_on.slices
        ]
    print(json.dumps(figures, indent=2) if as_json else "\n".join([_table(figures), *sliced]))


def play(headless: HeadlessRun, frames: int | None) -> list[str]:
    """Runs and draws at most `frames` frames, and records in the meter when each is finished.

    Returns what was wrong with the model's output.
    """
    assert headless.display is not None
    display = headless.display
    found, problems = OutputProblems(), list[str]()
    headless.start(frames)
    drawing: deque[tuple[Fence, FrameRecord]] = deque()
    with closing(headless.pipeline.results()) as results:
        for result in results:
            display.draw(headless.present(result))
            drawing.append((Fence(display.textures.context), result.record))
            # As with a window's two buffers, the next frame may begin before this one is done.
            while len(drawing) > headless.pipeline.has_result:
                fence, record = drawing.popleft()
                fence.wait()
                headless.meter.shown(record)
            display.poll()
            problems += found.note(display.counts, result.layer, result.picture.index)
    headless.engine.idle()  # the inference thread has nothing left to do
    return problems


def _measure(headless: HeadlessRun, settings: Settings) -> dict[str, Any]:
    assert headless.display is not None
    assert headless.machine.context is not None
    headless.checked.result()
    play(headless, frames=1)  # allocates, and compiles the shaders
    headless.meter.reset()
    headless.meter.traced.clear()
    headless.pipeline.set_pace(None if settings.pace == Pace.MAX else settings.pace)
    start = headless.meter.now()
    problems = play(headless, settings.frames or (_LIVE_FRAMES if headless.source.live else None))
    seconds = headless.meter.now() - start
    print_messages(*problems)
    report, gpu = headless.meter.report(), headless.machine.gpu
    assert report.latency is not None
    traffic = report.bytes_per_frame
    in_use = {headless.engine.backend, headless.display.route, headless.source.decoder}
    uses_cuda = in_use & {"cuda", "zero-copy", "gpu"}
    return {
        "backend": headless.engine.backend,
        "display": headless.display.route,
        "decoder": headless.source.decoder,
        "attention": model.attention if (model := headless.engine.model) else None,
        "exact_share": report.exact_share,
        "gpu": gpu.name if gpu and uses_cuda else None,
        "renderer": headless.machine.context.renderer,
        "frames": report.frames,
        "dropped": report.dropped,
        "fps": report.frames / seconds,
        "latency_ms": asdict(report.latency),
        "stages": {
            name: {**asdict(spread), "clock": clock, "cpu": asdict(report.host_stages[name])}
            for name, (clock, spread) in report.stages.items()
        },
        "models": [
            {"name": each.name, "ms": report.model_ms(is_beside)}
            for each, is_beside in (
                (model, False),
                (headless.engine.companions.get(Role.BESIDE), True),
            )
            if each
        ],
        "cpu_nodes": [node._asdict() for node in headless.engine.runs_on.cpu_nodes],
        "slices": [
            {
                "name": s.name,
                "budget_ms": s.budget_ms,
                "nodes": s.nodes,
                "pieces_ms": s.pieces_ms,
                "whole_ms": s.whole_ms,
            }
            for s in headless.engine.runs_on.slices
        ],
        "host_bytes_per_frame": round(traffic[Traffic.TO_DEVICE] + traffic[Traffic.TO_HOST]),
        "bytes_per_frame": {
            kind: round(traffic[kind])
            for kind in (Traffic.TO_DEVICE, Traffic.TO_HOST, Traffic.COUNTERS, Traffic.TRACKING)
        },
        "gpu_memory_mib": round(gpu.memory_growth_bytes() / 2**20) if gpu and uses_cuda else None,
    }


def _cells(spread: dict[str, float]) -> tuple[str, ...]:
    return f"{spread['p50']:.3f}", f"{spread['p99']:.3f}"


def _row(name: str, cells: tuple[str, ...]) -> str:
    return f"{name:<17}" + "".join(f"{cell:>10}" for cell in cells)


def _attention_lines(attention: str | None, exact_share: float | None) -> list[str]:
    if exact_share is None:
        return []
    return [f"attention {attention}; {exact_share:.0%} of the tracked masks were exact"]


def _table(figures: dict[str, Any]) -> str:
    latency, traffic = figures["latency_ms"], figures["bytes_per_frame"]
    both = figures["models"] if len(figures["models"]) > 1 else []
    lines = [
        f"{figures['fps']:.1f} FPS over {figures['frames']} frames"
        + (f", with {figures['dropped']} dropped" if figures["dropped"] else ""),
        f"backend {figures['backend']}, display {figures['display']}, decoder {figures['decoder']}",
        f"OpenGL on {figures['renderer']}",
        *_attention_lines(figures["attention"], figures["exact_share"]),
        *(f"{m['name']} takes {m['ms']:.2f} ms" for m in both if m["ms"] is not None),
        "",
        _row("stage, in ms", ("CPU p50", "p99", "GPU p50", "p99")),
        *(
            _row(name, _cells(stage["cpu"]) + (_cells(stage) if stage["clock"] != "cpu" else ()))
            for name, stage in figures["stages"].items()
        ),
        _row("latency", _cells(latency)),
        "",
        f"bytes a frame: {traffic['to_device']:,} from the host, "
        f"{traffic['to_host']:,} to the host, {traffic['counters']:,} of counters, "
        f"{traffic['tracking']:,} of prompts and mask history",
    ]
    if figures["gpu"]:
        lines.append("Stages overlap on the GPU, so their times do not add up.")
        lines.append(f"{figures['gpu_memory_mib']:,} MiB more in use on the {figures['gpu']}")
    return "\n".join(lines)
