"""Defines the options that the commands share. Imports nothing heavy."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from maskscope.app.options.look import LookOptions
from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError
from maskscope.render.style import BesideView, Style, View

if TYPE_CHECKING:
    from maskscope.app.options.settings import Settings
    from maskscope.app.projects.opening import LocatedProject
    from maskscope.app.scoring.truth import TruthRequest

Verbose = Annotated[bool, typer.Option("--verbose", help="Add the traceback to an error.")]


def _model_option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Model")


def _truth_option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Ground truth")


def _prompt_option(name: str, metavar: str, text: str) -> Any:
    panel = "SAM 2.1 prompts, on the frame at --start (repeatable; ID is 1 unless given)"
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def _label_option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="SAM 2.1 labels")


@dataclass(frozen=True)
class TruthOptions:
    truth: Annotated[
        Path | None,
        _truth_option(
            "--truth",
            "PATH",
            "Label pictures, by file stem or frame number; or COCO for a detector.",
        ),
    ] = None
    truth_files: Annotated[
        str, _truth_option("--truth-files", "PATTERN", "Which of them, as in '*_labelIds.png'.")
    ] = ""
    ignore: Annotated[
        str, _truth_option("--ignore", "V,V", "Their values that do not count, or none. Else 255.")
    ] = ""
    mapping: Annotated[
        str,
        _truth_option(
            "--map", "V=ID,V=ID|FILE", "From their values, colours or names to the model's classes."
        ),
    ] = ""

    def request(self) -> "TruthRequest | None":
        from maskscope.app.scoring.truth import TruthRequest

        texts = self.ignore, self.mapping, self.truth_files
        if self.truth is None and any(texts):
            raise InputError(
                "--ignore, --map and --truth-files are for label pictures; give those with --truth."
            )
        return TruthRequest(self.truth, *texts) if self.truth else None


@dataclass(frozen=True)
class Options:
    source: Annotated[
        str | None,
        typer.Argument(
            help="A video, a picture, a folder or glob of pictures, camera:N, a stream's URL, "
            "a .maskscope project, demo (the default) or demo:gl."
        ),
    ] = None
    model: Annotated[
        str | None,
        _model_option(
            "--model",
            "MODEL",
            "sam2 (the default), sam2-small, sam2-base, sam2-large, person, scene, an .onnx file, "
            "a folder, hf:owner/repo, hf:owner/repo/file, or none.",
        ),
    ] = None
    detector: Annotated[
        str | None,
        _model_option(
            "--detector",
            "MODEL",
            "An ONNX detector that starts and ends the tracks, and gets the ONNX options; or none.",
        ),
    ] = None
    detect_every: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Run it on every Nth frame; else on all.",
            rich_help_panel="Model",
        ),
    ] = None
    beside: Annotated[
        str | None,
        _model_option("--beside", "MODEL", "A second model, on the same frames; or none."),
    ] = None
    beside_view: Annotated[
        BesideView | None, _model_option("--beside-view", None, "How both are drawn; else wipe.")
    ] = None
    everything: Annotated[
        bool, _label_option("--everything", None, "Find all objects on the frame at --start.")
    ] = False
    point: Annotated[
        list[str] | None, _prompt_option("--point", "X,Y[,ID]", "A click on the object to track.")
    ] = None
    exclude: Annotated[
        list[str] | None, _prompt_option("--exclude", "X,Y[,ID]", "Not on the object.")
    ] = None
    box: Annotated[
        list[str] | None,
        _prompt_option("--box", "X0,Y0,X1,Y1[,ID]", "A box around the object to track."),
    ] = None
    category: Annotated[
        list[str] | None, _prompt_option("--category", "NAME[,ID]", "Of the object, for COCO.")
    ] = None
    annotations: Annotated[
        Path | None,
        _label_option(
            "--annotations",
            "PATH",
            "Masks to start from: a PNG for the frame at --start, a folder of PNGs, a COCO file, "
            "or YOLO segmentation.",
        ),
    ] = None
    absent: Annotated[
        list[str] | None,
        _label_option(
            "--absent",
            "A-[B][,ID]",
            "The object is not there from frame A to B, or to the end. Repeatable; ID is 1 unless "
            "given.",
        ),
    ] = None
    precision: Annotated[
        Literal["auto", "float16", "float32"] | None,
        _model_option("--precision", None, "Of SAM 2.1; auto is float16 with CUDA."),
    ] = None
    attention: Annotated[
        Literal["focused", "exact"] | None,
        _model_option(
            "--attention",
            None,
            "How SAM 2.1 reads its memory: in full detail only near each object (the "
            "default), or everywhere.",
        ),
    ] = None
    onnx: OnnxOptions = field(default_factory=OnnxOptions)
    backend: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="cuda, webgpu, cpu or another provider, which works or fails; or auto, which "
            "falls back and says why.",
        ),
    ] = "auto"
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="MS", help="Cut the model into pieces of at most this time; 0 never does."
        ),
    ] = None
    no_rewrite: Annotated[
        bool, typer.Option("--no-rewrite", help="Leave in what a backend is known to get wrong.")
    ] = False
    display: Annotated[
        Literal["auto", "zero-copy", "copy"],
        typer.Option(help="The route to the screen; auto falls back and says why."),
    ] = "auto"
    decoder: Annotated[
        Literal["auto", "gpu", "cpu"],
        typer.Option(help="Of video; auto takes NVDEC when the backend is CUDA."),
    ] = "auto"
    view: Annotated[
        View | None,
        typer.Option(help="How masks are drawn; else overlay, or with an effect picture."),
    ] = None
    opacity: Annotated[
        float | None, typer.Option(metavar="P", help="Of the overlay, from 0 to 1.")
    ] = None
    look: LookOptions = field(default_factory=LookOptions)
    start: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The first frame, from 0.")
    ] = None
    frames: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many frames.")] = None
    camera_mode: Annotated[
        str | None,
        typer.Option(metavar="WxH[@FPS][:FORMAT]", help="Else the largest that has full rate."),
    ] = None
    mirror: Annotated[bool, typer.Option("--mirror", help="Mirror a camera or stream.")] = False
    levels: Annotated[
        str | None,
        typer.Option(
            metavar="LOW,HIGH",
            help="The values shown as black and white, in a file of more than 8 bits a sample; "
            "else a narrow range is stretched.",
        ),
    ] = None
    order: Annotated[
        Literal["natural", "decimal"] | None,
        typer.Option(help="Of pictures: natural has 1.5 before 1.25; else their names tell."),
    ] = None
    relocate: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where a project's source is now.")
    ] = None
    verbose: Verbose = False

    def settings(self, truth: TruthOptions | None = None, resumes: bool = False) -> "Settings":
        """Checks the options, and returns them as settings.

        With `resumes`, a project starts on the frame where it was left, unless there are new
        prompts.
        """
        from maskscope.app.media.levels import parse_levels
        from maskscope.app.media.opening import SourceOptions
        from maskscope.app.options.model_choice import SamOptions, choose_models, source_for
        from maskscope.app.options.object_options import (
            parse_absence,
            parse_category,
            parse_prompts,
        )
        from maskscope.app.options.settings import Settings
        from maskscope.models.backends.backend import Execution
        from maskscope.models.backends.host import canonical_backend
        from maskscope.models.model import Role

        if not 0 <= (self.budget or 0) < math.inf:
            raise InputError(
                f"--budget takes milliseconds, or 0 for no slicing, not {self.budget}."
            )
        if not 0 <= (self.opacity or 0) <= 1:
            raise InputError(f"--opacity takes a number from 0 to 1, not {self.opacity}.")
        self.look.applied_to(Style())  # which checks them
        prompts = parse_prompts(self.box or (), self.point or (), self.exclude or ())
        project = self._project()
        sam = SamOptions(self.precision, self.attention)
        texts = {None: self.model, Role.DETECTOR: self.detector, Role.BESIDE: self.beside}
        spec, companions = choose_models(texts, project, self.onnx.choices(), sam)
        for option, value, role in (
            ("--detect-every", self.detect_every, Role.DETECTOR),
            ("--beside-view", self.beside_view, Role.BESIDE),
        ):
            if value and role not in companions:
                raise InputError(f"{option} is for --{role}; give that too.")
        for given, subject in (
            (prompts or self.category, "Prompts are"),
            (self.annotations, "--annotations is"),
            (self.absent, "--absent is"),
            (self.everything, "--everything is"),
            (self.detector and Role.DETECTOR in companions, "--detector is"),
        ):
            if given and not (spec and spec.takes_prompts):
                other = f"--model {self.model}" if self.model else "this project's model"
                raise InputError(f"{subject} for SAM 2.1, not for {other}.")
        levels = None if self.levels is None else parse_levels(self.levels)
        has_prompts = prompts or self.annotations or self.everything
        left_at = project.setup.frame if project and resumes and not has_prompts else 0
        return Settings(
            source=source_for(spec, project.source if project else self.source),
            model=spec,
            companions=companions,
            detect_every=self.detect_every or (project.setup.detect_every if project else 1),
            beside_view=self.beside_view,
            everything=self.everything,
            prompts=prompts,
            backend=canonical_backend(self.backend),
            execution=Execution(self.budget, not self.no_rewrite),
            display=self.display,
            decoder=self.decoder,
            start=left_at if self.start is None else self.start,
            frames=self.frames,
            source_options=SourceOptions(
                self.camera_mode, self.mirror, order=self.order, levels=levels
            ),
            view=self.view,
            opacity=self.opacity,
            look=self.look,
            truth=truth.request() if truth else None,
            categories=tuple(map(parse_category, self.category or ())),
            project=project,
            annotations=self.annotations,
            absent=tuple(map(parse_absence, self.absent or ())),
        )

    def _project(self) -> "LocatedProject | None":
        from maskscope.app.projects.opening import LocatedProject
        from maskscope.app.projects.records import is_project

        if self.source and is_project(self.source):
            return LocatedProject.at(Path(self.source), self.relocate)
        if self.relocate:
            raise InputError("--relocate is for a project; give its .maskscope file as the source.")
        return None
