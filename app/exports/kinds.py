"""Lists the kinds of export, for the options, the dialog and the checks. Imports nothing heavy."""

from dataclasses import dataclass, replace
from pathlib import Path

from maskscope.app.media.suffixes import CONTAINERS, VIDEOS

_RARE_VIDEOS = ".apng", ".asf", ".dv", ".h264", ".hevc", ".m2v", ".mpv", ".ogg", ".qt", ".vob"
NO_TRACKS = "{} needs tracks, and a detector finds its objects anew on each frame; use --detector."


@dataclass(frozen=True)
class ExportKind:
    name: str  # of its option, with _ for -
    sink: str  # module:class in `sinks`, which is imported only when it is used
    help: str
    label: str  # in the window's dialog, which leaves it out if this is empty
    default_name: str  # in the dialog's folder; a name that ends in / makes it a folder
    suffixes: tuple[str, ...] = ()  # those allowed for a file, or the one of a folder's files
    needs_masks: bool = False
    needs_tracks: bool = False
    needs_picture: bool = False
    needs_gl: bool = False
    one_source: bool = False
    is_project: bool = False  # it needs every mask kept, and may replace the project it reads
    takes_stdout: bool = False  # given - for its file
    # Of a data set: the files and the folders/ in its folder, which are replaced all together.
    members: tuple[str, ...] = ()
    joins_clips: bool = False  # they get no subfolders, and their frames are named after them
    is_stream: bool = False  # it writes to a pipe or a device that is there already
    splits_objects: bool = False  # with --per-object
    video_sink: str = ""  # in place of `sink` and the folder, for a name with a video's suffix
    video_suffixes: tuple[str, ...] = ()

    def writing_to(self, path: Path) -> "ExportKind":
        if not (self.video_sink and path.suffix.lower() in (*VIDEOS, *_RARE_VIDEOS)):
            return self
        return replace(
            self,
            sink=self.video_sink,
            default_name=self.names[1],
            suffixes=self.video_suffixes,
            one_source=True,
        )

    @property
    def names(self) -> list[str]:
        """The default name, and then that of each kind of video that it can be."""
        return [self.default_name, *(f"{self.name}{suffix}" for suffix in self.video_suffixes)]

    @property
    def metavar(self) -> str:
        forms = ("DIR" if name.endswith("/") else f"F{Path(name).suffix}" for name in self.names)
        return "-|FIFO|/dev/videoN" if self.is_stream else "|".join(forms)

    @property
    def option(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def is_folder(self) -> bool:
        return self.default_name.endswith("/")

    @property
    def has_frame_files(self) -> bool:
        """Whether it is a plain folder with a file for each frame."""
        return self.is_folder and not self.members


# fmt: off
KINDS = {kind.name: kind for kind in (
    ExportKind("masks", "masks:MaskSink", "Palette PNGs of ids, as DAVIS has them.",
               "Masks", "masks/", (".png",), needs_masks=True),
    ExportKind("images", "images:ImageSink", "The matching frames.",
               "Frames", "images/", (".{image_format}",), needs_picture=True),
    ExportKind("coco", "coco:CocoSink", "RLE, boxes, areas, categories and tracks.",
               "COCO", "coco.json", needs_masks=True, takes_stdout=True),
    ExportKind("yolo", "yolo:YoloSink", "A segmentation data set, with its frames.",
               "YOLO", "yolo/", needs_masks=True, needs_picture=True, joins_clips=True,
               members=("data.yaml", "images/train/", "images/val/", "labels/train/", "labels/val/",
                        "labels/train.cache", "labels/val.cache")),  # a trainer's copies of labels
    ExportKind("mot", "mot:MotSink", "Each track's boxes, as MOTChallenge has them.",
               "MOT", "mot/", needs_masks=True, needs_tracks=True,
               members=("gt/gt.txt", "gt/labels.txt", "seqinfo.ini")),
    ExportKind("video", "video:VideoSink", "The styled view as H.264, with the sound.",
               "Video", "video.mp4", tuple(CONTAINERS), needs_gl=True, one_source=True),
    ExportKind("cutout", "cutout:CutoutSink", "The objects with alpha: PNG, ProRes or VP9.",
               "Cut-outs", "cutout/", (".png",), needs_masks=True, needs_gl=True,
               video_sink="cutout:CutoutVideoSink", video_suffixes=(".mov", ".webm"),
               splits_objects=True),
    ExportKind("matte", "cutout:MatteSink", "The alpha alone, as 8-bit grey.",
               "Matte", "matte/", (".png",), needs_masks=True, needs_gl=True, splits_objects=True,
               video_sink="cutout:MatteVideoSink", video_suffixes=(".mov",)),
    ExportKind("send", "send:SendSink", "The styled view, as Y4M or to a virtual camera.",
               "", "-", needs_gl=True, one_source=True, takes_stdout=True, is_stream=True),
    ExportKind("save_project", "project:ProjectSink", "The objects, with their masks.",
               "", "project.maskscope", (".maskscope",), one_source=True, is_project=True),
)}
# fmt: on
