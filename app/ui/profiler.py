"""The profiler: a bar for each frame, each stage's times, and figures from before a switch."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from imgui_bundle import ImVec2, ImVec4, imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.interop.profiling.meter import (
    RECENT_FRAMES,
    STAGES,
    Clock,
    FrameRecord,
    Percentiles,
    Report,
    Switch,
    Traffic,
)

_MEAN_OF = 30
_WIDTH_EM, _BARS_EM = 20.7, 3.6
_REPORT_EVERY_S = 0.2  # faster, and the figures could not be read
_MEMORY_EVERY_S = 1.0
_ON_TIME, _LATE = 1.3, 2.1  # in budgets; a monitor shows 25 FPS as 33 and 50 ms in turn


def frame_time(report: Report) -> str:
    if not report.frame_times_ms:
        return "not measured yet"
    ms = fmean(report.frame_times_ms[-_MEAN_OF:])
    if ms <= 1:
        return f"{ms:.2f} ms"
    return f"{ms:.1f} ms · {1000 / ms:.3g} FPS"


class Profiler:
    """Reads the meter at a pace that can be followed, and draws what it says."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._memory_at = float("-inf")
        self._memory: str | None = None
        self._read(session.meter.now())

    def _read(self, now: float) -> None:
        meter = self._session.meter
        self.report, self._switches, self._frames = meter.report(), meter.switches, meter.recent()
        self._read_at = now
        self.graph = self.report.frame_times_ms[-_MEAN_OF:]  # for the status line
        self._rows: list[list[str]] | None = None

    def update(self) -> None:
        now = self._session.meter.now()
        if not self._session.player.position.playing or now - self._read_at >= _REPORT_EVERY_S:
            self._read(now)

    def draw_over_picture(self, corner: ImVec2) -> None:
        """It takes no input, so that the picture under it can be clicked."""
        with widgets.floating("performance", corner, ImVec2(0, 0), imgui.WindowFlags_.no_inputs):
            self.draw(widgets.em(_WIDTH_EM))

    def draw(self, width: float) -> None:
        report, position = self.report, self._session.player.position
        with widgets.small_font():
            widgets.text(frame_time(report), theme.BRIGHT)
            if report.dropped:
                imgui.same_line()
                widgets.text_right(f"{report.dropped} dropped", theme.WARNING)
            elif report.skipped:
                imgui.same_line()
                widgets.text_right(f"{report.skipped} run but not shown", theme.DIM)
            rate = position.source.rate if position.source else 0
            budget_ms = 1000 / rate if rate else None
            if pointed := _bars(self._frames, budget_ms, not position.playing, max(width, 1)):
                _inspect(pointed, width)
            else:
                self._summary(width)

    def _summary(self, width: float) -> None:
        report = self.report
        self._rows = self._rows or _stage_rows(report, self._switches)
        _table(self._rows, width)
        if report.frames:
            widgets.text(_latency(report), theme.DIM)
            widgets.text(_traffic(report), theme.DIM)
        if memory := self._gpu_memory():
            widgets.text(memory, theme.DIM)
        if self._frames and not self._session.player.position.playing:
            widgets.text("Point at a bar to inspect its frame.", theme.DIM)
        for switch in self._switches:
            imgui.separator()
            words = f"Before: {switch.setup}"
            widgets.text(words, wrap_at=imgui.get_cursor_pos_x() + width)
            before = switch.report
            lines = frame_time(before), _latency(before), _traffic(before)
            widgets.text("\n".join(lines), theme.DIM)

    def _gpu_memory(self) -> str | None:
        gpu, now = self._session.runtime.machine.gpu, self._session.meter.now()
        if gpu and now - self._memory_at >= _MEMORY_EVERY_S:
            self._memory = f"GPU memory: {gpu.used_bytes() >> 20:,} MiB in use, by all programs"
            self._memory_at = now
        return self._memory


def _latency(report: Report) -> str:
    assert report.latency is not None
    return "Latency in ms: p50 {}, p99 {}".format(*_cells(report.latency))


def _traffic(report: Report) -> str:
    up, down = (report.bytes_per_frame[t] / 1e6 for t in (Traffic.TO_DEVICE, Traffic.TO_HOST))
    masks = report.bytes_per_frame[Traffic.TRACKING] / 1e6
    return f"MB a frame: {up:.1f} up, {down:.1f} down" + f", {masks:.2f} history" * bool(masks)


def bar_colour(frame_time_ms: float, budget_ms: float | None) -> ImVec4:
    if budget_ms is None or frame_time_ms <= _ON_TIME * budget_ms:
        return theme.BRIGHT
    return theme.WARNING if frame_time_ms <= _LATE * budget_ms else theme.ALARM


def _bars(
    frames: Sequence[FrameRecord], budget_ms: float | None, can_point: bool, width: float
) -> FrameRecord | None:
    """Draws a bar for each frame, and returns the frame under the mouse.

    The grey line is the source's own frame time.
    """
    origin, mouse = imgui.get_cursor_screen_pos(), imgui.get_mouse_pos()
    draw = imgui.get_window_draw_list()
    height = widgets.em(_BARS_EM)
    imgui.invisible_button("bars", ImVec2(width, height))
    left, top, right, bottom = origin.x, origin.y, origin.x + width, origin.y + height
    packed, step = imgui.color_convert_float4_to_u32, width / RECENT_FRAMES
    draw.add_rect_filled(origin, ImVec2(right, bottom), packed(theme.STAGE))
    times = [frame.frame_time_ms or 0.0 for frame in frames]
    most = 1.5 * max(*times, budget_ms or 0, 1)  # which leaves room for the caption
    start, pointed = right - step * len(frames), None
    if can_point and start <= mouse.x < right and top <= mouse.y <= bottom:
        pointed = frames[min(int((mouse.x - start) / step), len(frames) - 1)]
    for n, (frame, ms) in enumerate(zip(frames, times, strict=True)):
        x = start + n * step
        colour = theme.TEXT if frame is pointed else bar_colour(ms, budget_ms)
        tip = bottom - max(height * ms / most, 1)
        draw.add_rect_filled((x, tip), (x + step, bottom), packed(colour))
        if frame.follows_switch:
            draw.add_line((x, top + widgets.em(1.1)), (x, bottom), packed(theme.TEXT))
    caption = [f"worst {max(times):.1f} ms"] if times else []
    if budget_ms:
        level = bottom - height * budget_ms / most
        draw.add_line((left, level), (right, level), packed(theme.DIM))
        caption.insert(0, f"budget {budget_ms:.1f} ms")
    draw.add_text((left + widgets.em(0.3), top), packed(theme.DIM), ", ".join(caption))
    return pointed


def _stage_name(stage: str) -> str:
    return stage.replace("_", " ").capitalize()


def _ms(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value < 100 else f"{value:.0f}"


def _cells(times_ms: Percentiles | None) -> list[str]:
    return [_ms(times_ms.p50), _ms(times_ms.p99)] if times_ms else ["", ""]


def _stage_rows(report: Report, switches: Sequence[Switch]) -> list[list[str]]:
    """Returns the table of stage times.

    After a switch, the last column is the earlier p50, on whichever processor did the work.
    """
    before = switches[0].report.stages if switches else {}
    rows = [["In ms", "CPU p50", "p99", "GPU p50", "p99", *["Before"] * bool(before)]]
    for stage in STAGES:
        if stage in report.stages or stage in before:
            clock, times_ms = report.stages.get(stage, (Clock.CPU, None))
            on_gpu = None if clock is Clock.CPU else times_ms
            rows.append(
                [_stage_name(stage), *_cells(report.host_stages.get(stage)), *_cells(on_gpu)]
            )
            if before:
                rows[-1].append(_ms(before[stage][1].p50 if stage in before else None))
    return rows


def _inspect(frame: FrameRecord, width: float) -> None:
    widgets.text(
        f"Frame {frame.index}: {_ms(frame.frame_time_ms)} ms, latency {_ms(frame.latency_ms)} ms"
    )
    times: dict[tuple[str, bool], float] = defaultdict(float)
    for span in list(frame.spans):
        times[span.stage, span.clock is not Clock.CPU] += span.milliseconds
    rows = [
        [_stage_name(stage), *(_ms(times.get((stage, on_gpu))) for on_gpu in (False, True))]
        for stage in STAGES
        if (stage, False) in times
    ]
    if frame.is_timed:
        _table([["In ms", "CPU", "GPU"], *rows], width)
    else:
        widgets.text("At this rate only some frames' stages are timed.", theme.DIM)


def _table(rows: list[list[str]], width: float) -> None:
    """Draws a table as one text per column, since a widget per cell would take a millisecond."""
    left = imgui.get_cursor_pos_x()
    head, *body = rows
    shares = [max(len(word), 5) + 1.0 for word in head]
    shares[0] = 11.0
    offsets = [width * sum(shares[:n]) / sum(shares) for n in range(len(shares))]
    for lines, colour in (([head], theme.DIM), (body, theme.TEXT)):
        for n, column in enumerate(zip(*lines, strict=True)):
            if n:
                imgui.same_line(left + offsets[n])
            widgets.text("\n".join(cell or " " for cell in column), colour)
