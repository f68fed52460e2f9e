"""Lists the suffixes of video files. It imports nothing heavy."""

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}  # for writing
VIDEOS = (
    *CONTAINERS,
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts"),
    *(".webm", ".wmv", ".y4m"),
)
