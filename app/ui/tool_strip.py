"""The strip left of the picture: the tools, undo and redo, names and zoom."""

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.session import Session
from maskscope.app.ui import widgets
from maskscope.app.ui.picture_area import PictureArea
from maskscope.app.ui.tools.brush import SIZES, BrushTool
from maskscope.app.ui.tools.tool import Tool
from maskscope.app.ui.tools.toolbox import key_name
from maskscope.app.ui.viewport import Viewport

WIDTH_EM, PADDING_EM = 3.1, 0.4
_HEIGHT_EM = 2.1


def _button(label: str, hint: str, on: bool = False, why_not: str = "") -> bool:
    width = imgui.get_content_region_avail().x
    height = widgets.em(_HEIGHT_EM)
    return widgets.button(label, hint, width, on, why_not, height=height, is_flat=True)


def _brush_size(tool: Tool | None) -> None:
    brush = tool if isinstance(tool, BrushTool) else None
    hint, why_not = "The brush's size in pixels ([ and ])", "" if brush else "The brush's size."
    imgui.push_style_var_x(imgui.StyleVar_.frame_padding, 0)
    with widgets.small_font():
        if _button(f"{brush.size if brush else ''} px###Size", hint, why_not=why_not):
            imgui.open_popup("brush size")
    imgui.pop_style_var()
    if brush and widgets.begin_popup("brush size"):
        imgui.set_next_item_width(widgets.em(14))
        at = SIZES.index(brush.size)
        brush.resize(imgui.slider_int("##size", at, 0, len(SIZES) - 1, f"{brush.size} px")[1] - at)
        imgui.end_popup()


def draw(session: Session, area: PictureArea, viewport: Viewport) -> None:
    tracking, toolbox, gap = session.player.tracking, area.toolbox, widgets.em(0.2)
    idle = "The model is loading." if session.tracks else "This needs SAM 2.1; see the Model tab."
    idle = "" if tracking else idle
    imgui.push_style_var_y(imgui.StyleVar_.item_spacing, gap)
    for tool in toolbox.tools:
        hint = f"{tool.name} ({key_name(tool)}). {tool.purpose}."
        if _button(f"{tool.icon}###{tool.name}", hint, tool is toolbox.current and not idle, idle):
            toolbox.choose(tool)
    _brush_size(toolbox.current if tracking else None)
    imgui.separator()
    why_not = "" if tracking and tracking.editor.can_undo else "There is nothing to undo."
    if _button(f"{icons.ICON_FA_ROTATE_LEFT}###Undo", f"Undo ({CTRL} Z)", False, why_not):
        assert tracking is not None
        tracking.undo()
    why_not = "" if tracking and tracking.editor.can_redo else "There is nothing to redo."
    if _button(f"{icons.ICON_FA_ROTATE_RIGHT}###Redo", f"Redo ({CTRL} Y)", False, why_not):
        assert tracking is not None
        tracking.redo()

    spare = imgui.get_content_region_avail().y - 3 * (widgets.em(_HEIGHT_EM) + gap)
    imgui.set_cursor_pos_y(imgui.get_cursor_pos_y() + max(spare, 0))
    idle = "" if session.runtime.traits.detects else idle
    is_on = area.shows_names.is_on and not idle
    if _button(f"{icons.ICON_FA_TAG}###Names", "Names on the picture (Shift H)", is_on, idle):
        area.shows_names.toggle()
    hint = f"Fit the picture (F). The wheel zooms, and a middle or {CTRL} drag pans."
    if _button(f"{icons.ICON_FA_EXPAND}###Fit", hint):
        viewport.fit()
    density = imgui.get_io().display_framebuffer_scale.x
    zoom = viewport.zoom * density if session.player.display.picture else 1
    imgui.push_style_var_x(imgui.StyleVar_.frame_padding, 0)
    with widgets.small_font():
        label = f"{zoom:.0%}" if zoom < 9.995 else f"{zoom:.0f}×"
        if _button(f"{label}###Zoom", "The zoom. Click for the actual size (0)."):
            viewport.zoom_by(1 / zoom)
    imgui.pop_style_var(2)
