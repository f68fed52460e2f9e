"""The overlay with frame times and each stage's time."""

from statistics import fmean

import numpy as np
from imgui_bundle import ImVec2, imgui, implot

from maskscope.app.ui import names, theme, widgets
from maskscope.interop.meter import Report, Traffic

_MEAN_OF = 30
_PLOTTED = 120
_WIDTH_EM = 15.5


def frame_time(report: Report) -> str:
    if not report.frame_times_ms:
        return "not measured yet"
    ms = fmean(report.frame_times_ms[-_MEAN_OF:])
    return f"{ms:.1f} ms · {1000 / ms:.3g} FPS" if ms > 1 else f"{ms:.2f} ms"


def draw(report: Report, rate: float | None, corner: ImVec2) -> None:
    with widgets.floating("performance", corner, ImVec2(0, 0), imgui.WindowFlags_.no_inputs):
        imgui.push_font(None, imgui.get_style().font_size_base * 0.9)
        widgets.text(frame_time(report), theme.BRIGHT)
        if report.dropped:
            imgui.same_line()
            widgets.text_right(f"{report.dropped} dropped", theme.WARNING)
        _plot(report.frame_times_ms[-_PLOTTED:], 1000 / rate if rate else None)
        _stages(report)
        if report.frames:
            up, down = (
                report.bytes_per_frame[t] / 1e6 for t in (Traffic.TO_DEVICE, Traffic.TO_HOST)
            )
            widgets.text(f"MB a frame: {up:.1f} up, {down:.1f} down", theme.DIM)
        imgui.pop_font()


def _plot(times_ms: tuple[float, ...], budget_ms: float | None) -> None:
    """The grey line is the source's own frame time."""
    implot.push_style_var(implot.StyleVar_.plot_padding, ImVec2(0, widgets.em(0.4)))
    implot.push_style_var(implot.StyleVar_.plot_min_size, ImVec2(1, 1))
    implot.push_style_color(implot.Col_.frame_bg, imgui.ImVec4(0, 0, 0, 0))
    flags = implot.Flags_.canvas_only | implot.Flags_.no_inputs
    if implot.begin_plot("##times", ImVec2(widgets.em(_WIDTH_EM), widgets.em(4.2)), flags):
        top = 10 * np.ceil(0.115 * max(*times_ms, budget_ms or 0, 1))
        implot.setup_axes("", "", implot.AxisFlags_.no_decorations, implot.AxisFlags_.no_grid_lines)
        implot.setup_axes_limits(0, _PLOTTED - 1, 0, top, implot.Cond_.always)
        implot.setup_axis_ticks(implot.ImAxis_.y1, [0, top], ["0", f"{top:.0f} ms"], False)
        if budget_ms:
            line = implot.Spec(line_color=theme.DIM)
            implot.plot_line("budget", np.full(2, budget_ms), _PLOTTED - 1, 0, line)
        if times_ms:
            line = implot.Spec(line_color=theme.BRIGHT, line_weight=widgets.em(0.11))
            implot.plot_line("frames", np.array(times_ms), 1, _PLOTTED - len(times_ms), line)
        implot.end_plot()
    implot.pop_style_color()
    implot.pop_style_var(2)


def _stages(report: Report) -> None:
    if not imgui.begin_table("stages", 4, 0, ImVec2(widgets.em(_WIDTH_EM), 0)):
        return
    for share in (2.0, 1.1, 1.1, 1.1):
        imgui.table_setup_column("", imgui.TableColumnFlags_.width_stretch, share)
    _row(("Stage, in ms", "Clock", "p50", "p99"), theme.DIM)
    for stage, (clock, spread) in report.stages.items():
        name = stage.replace("_", " ").capitalize()
        _row((name, names.CLOCKS[clock], _ms(spread.p50), _ms(spread.p99)), theme.TEXT)
    imgui.end_table()


def _ms(value: float) -> str:
    return f"{value:.2f}" if value < 100 else f"{value:.0f}"


def _row(cells: tuple[str, str, str, str], colour: imgui.ImVec4) -> None:
    for column, cell in enumerate(cells):
        imgui.table_next_column()
        (widgets.text if column < 2 else widgets.text_right)(
            cell, theme.DIM if column == 1 else colour
        )
