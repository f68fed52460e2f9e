"""Reads exported data sets with the tools that their users have."""

import configparser

import numpy as np
import yaml
from pycocotools import mask as coco_mask


def rasterised(corners, shape):
    return coco_mask.decode(coco_mask.frPyObjects([np.ravel(corners).tolist()], *shape))[..., 0] > 0


def read_yolo(folder, split="train"):
    """Gives the class names, and each frame's names and masks by stem.

    supervision's masks take in the pixels beyond a right or lower edge, so pycocotools draws them.
    """
    import supervision

    images = yaml.safe_load((folder / "data.yaml").read_bytes())[split]
    labels = folder / images.replace("images", "labels")
    paths = folder / images, labels, folder / "data.yaml"
    data_set, frames = supervision.DetectionDataset.from_yolo(*map(str, paths)), {}
    for path, picture, found in data_set:
        stem, shape = (folder / path).stem, picture.shape[:2]
        rows = (labels / f"{stem}.txt").read_text().splitlines()
        corners = (np.float32(row.split()[1:]).reshape(-1, 2) * shape[::-1] for row in rows)
        masks = [rasterised(each, shape) for each in corners]
        assert all(found.mask[n][mask].all() for n, mask in enumerate(masks))
        names = [data_set.classes[n] for n in found.class_id]
        frames[stem] = list(zip(names, masks, strict=True))
    return data_set.classes, frames


def read_mot(folder):
    """Gives seqinfo.ini's values, the class names, and the rows."""
    info = configparser.ConfigParser()
    info.read(folder / "seqinfo.ini")
    rows = np.loadtxt(folder / "gt" / "gt.txt", int, delimiter=",", ndmin=2).tolist()
    return dict(info["Sequence"]), (folder / "gt" / "labels.txt").read_text().splitlines(), rows
