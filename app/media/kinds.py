"""What the suffixes of videos mean. Imports nothing heavy."""

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}  # that we write
VIDEOS = (
    *CONTAINERS,
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts"),
    *(".webm", ".wmv", ".y4m"),
)
