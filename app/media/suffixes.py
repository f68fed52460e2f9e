"""Lists the suffixes of video and picture files. It imports nothing heavy."""

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}  # for H.264
MUXERS = {**CONTAINERS, ".webm": "webm"}
VIDEOS = (
    *CONTAINERS,
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts"),
    *(".webm", ".wmv", ".y4m"),
)
HEIF = (".heic", ".heif")
TIFF = (".tif", ".tiff", ".btf", ".lsm", ".stk", ".tf8")
COMMON_PICTURES = (
    *(".avif", ".bmp", *HEIF, ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff"),
    ".webp",
)
SPECIALIST_PICTURES = (
    *(".dpx", ".exr", ".fit", ".fits", ".fts", ".hdr", ".j2c", ".j2k", ".jp2", ".jpc"),
    *(".jpf", ".jpx", ".pam", ".pbm", ".pcx", ".pfm", ".pnm", ".psd", ".qoi", ".ras"),
    *(".sgi", ".tga", *TIFF[2:]),
)
# Formats that no reader here knows. Their files are valid, so errors name the format.
UNREAD_FORMATS = {
    ".cin": "Cineon",
    ".jxl": "JPEG XL",
    **dict.fromkeys((".dcm", ".dicom"), "DICOM"),
    **dict.fromkeys((".mha", ".mhd", ".mrc", ".nii", ".nii.gz", ".nrrd"), "a volume format"),
    **dict.fromkeys((".czi", ".lif", ".nd2", ".oib", ".oir"), "a microscope's own format"),
    **dict.fromkeys((".h5", ".hdf5", ".npy", ".npz"), "an array format"),
    **dict.fromkeys(
        (".ari", ".arw", ".braw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".r3d", ".raf", ".rw2"),
        "a camera's raw format",
    ),
}
