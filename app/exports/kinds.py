"""Lists the kinds of export, for the options, the dialog and the checks. Imports nothing heavy."""

from dataclasses import dataclass

from maskscope.app.media.suffixes import CONTAINERS

NO_TRACKS = "MOT needs tracks, and a detector finds its objects anew on each frame; use --detector."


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
    ExportKind("cutout", "cutout:CutoutSink", "RGBA PNGs with soft edges.",
               "Cut-outs", "cutout/", (".png",), needs_masks=True, needs_gl=True),
    ExportKind("save_project", "project:ProjectSink", "The objects, with their masks.",
               "", "project.maskscope", (".maskscope",), one_source=True, is_project=True),
)}
# fmt: on
