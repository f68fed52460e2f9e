"""Decodes, segments and draws every frame offscreen, as fast as it goes."""

import json
from collections import deque
from contextlib import closing
from dataclasses import asdict
from typing import Any

from maskscope.app.commands.rig import Rig, open_rig
from maskscope.app.options.settings import Settings
from maskscope.interop.profiling.meter import FrameRecord, Traffic
from maskscope.render.gl_objects import Fence

_LIVE_FRAMES = 300


def run(settings: Settings, as_json: bool) -> None:
    with open_rig(settings, drawing=True) as rig:
        figures = _measure(rig, settings)
        sliced = [
            f"{s.name}: {len(s.nodes)} pieces of up to {max(s.pieces_ms):.2f} ms. {s.cost}"
            for s in rig.engine.runs_on.slices
        ]
    print(json.dumps(figures, indent=2) if as_json else "\n".join([_table(figures), *sliced]))


def play(rig: Rig, frames: int | None) -> None:
    assert rig.display is not None
    display, style = rig.display, rig.style
    rig.start(frames)
    drawing: deque[tuple[Fence, FrameRecord]] = deque()
    with closing(rig.pipeline.results()) as results:
        for result in results:
            display.present(result)
            display.draw(style)
            drawing.append((Fence(display.textures.context), result.record))
            # As with a window's two buffers, the next frame may begin before this one is done.
            while len(drawing) > rig.pipeline.has_result:
                fence, record = drawing.popleft()
                fence.wait()
                rig.meter.shown(record)
            display.poll()
    rig.engine.idle()  # the inference thread has nothing left to do


def _measure(rig: Rig, settings: Settings) -> dict[str, Any]:
    assert rig.display is not None
    assert rig.machine.context is not None
    rig.checked.result()
    play(rig, frames=1)  # allocates, and compiles the shaders
    rig.meter.reset()
    rig.meter.traced.clear()
    rig.pipeline.set_pace(settings.pace)
    start = rig.meter.now()
    play(rig, settings.frames or (_LIVE_FRAMES if rig.source.live else None))
    seconds = rig.meter.now() - start
    report, gpu = rig.meter.report(), rig.machine.gpu
    assert report.latency is not None
    traffic = report.bytes_per_frame
    in_use = {rig.engine.backend, rig.display.route, rig.source.decoder}
    uses_cuda = in_use & {"cuda", "zero-copy", "gpu"}
    return {
        "backend": rig.engine.backend,
        "display": rig.display.route,
        "decoder": rig.source.decoder,
        "gpu": gpu.name if gpu and uses_cuda else None,
        "renderer": rig.machine.context.renderer,
        "frames": report.frames,
        "dropped": report.dropped,
        "fps": report.frames / seconds,
        "latency_ms": asdict(report.latency),
        "stages": {
            name: {**asdict(spread), "clock": clock, "cpu": asdict(report.host_stages[name])}
            for name, (clock, spread) in report.stages.items()
        },
        "cpu_nodes": [node._asdict() for node in rig.engine.runs_on.cpu_nodes],
        "slices": [
            {
                "name": s.name,
                "budget_ms": s.budget_ms,
                "nodes": s.nodes,
                "pieces_ms": s.pieces_ms,
                "whole_ms": s.whole_ms,
            }
            for s in rig.engine.runs_on.slices
        ],
        "host_bytes_per_frame": round(traffic[Traffic.TO_DEVICE] + traffic[Traffic.TO_HOST]),
        "bytes_per_frame": {
            kind: round(traffic[kind])
            for kind in (Traffic.TO_DEVICE, Traffic.TO_HOST, Traffic.COUNTERS, Traffic.TRACKING)
        },
        "gpu_memory_mib": round(gpu.grown_bytes() / 2**20) if gpu and uses_cuda else None,
    }


def _cells(spread: dict[str, float]) -> tuple[str, ...]:
    return f"{spread['p50']:.3f}", f"{spread['p99']:.3f}"


def _row(name: str, cells: tuple[str, ...]) -> str:
    return f"{name:<14}" + "".join(f"{cell:>10}" for cell in cells)


def _table(figures: dict[str, Any]) -> str:
    latency, traffic = figures["latency_ms"], figures["bytes_per_frame"]
    lines = [
        f"{figures['fps']:.1f} FPS over {figures['frames']} frames"
        + (f", with {figures['dropped']} dropped" if figures["dropped"] else ""),
        f"backend {figures['backend']}, display {figures['display']}, decoder {figures['decoder']}",
        f"OpenGL on {figures['renderer']}",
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
