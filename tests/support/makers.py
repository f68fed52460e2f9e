"""The post-processing of the detectors' makers, as a reference. tests/run.py installs them.

Only definitions are run, since the packages need torchvision, and Ultralytics goes online when it
is imported. Ultralytics' and YOLOv5's code is under the AGPL, and is no part of maskscope.
"""

import __future__

import ast
import math
import sys
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

FOLDER = Path(sys.prefix, "references")


def _definitions(*files, names=None, **given):
    import torch

    if not (FOLDER / files[0]).exists():
        pytest.skip(f"{files[0]} is not in {FOLDER}; tests/run.py installs it.")
    scope = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "np": np, **given}
    scope |= {"math": math, "sys": sys, "time": time}
    for file in files:
        tree = ast.parse((FOLDER / file).read_text("utf-8"))
        defined = (node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef))
        tree.body = [node for node in defined if names is None or node.name in names]
        exec(compile(tree, file, "exec", __future__.annotations.compiler_flag), scope)
    return SimpleNamespace(**scope)


@cache
def ultralytics():
    names = "non_max_suppression TorchNMS xywh2xyxy empty_like scale_boxes clip_boxes crop_mask"
    names += " scale_masks process_mask_native"
    files = "ultralytics/utils/ops.py", "ultralytics/utils/nms.py"
    return _definitions(*files, names=names.split(), NOT_MACOS14=True, box_iou=None)


@cache
def yolov5():
    torchvision = SimpleNamespace(ops=SimpleNamespace(nms=ultralytics().TorchNMS.nms))
    names = "non_max_suppression", "xywh2xyxy"
    return _definitions("yolov5/utils/general.py", names=names, torchvision=torchvision)


@cache
def rf_detr():
    box_ops = _definitions("rfdetr/utilities/box_ops.py", names=["box_cxcywh_to_xyxy"])
    return _definitions("rfdetr/models/postprocess.py", box_ops=box_ops, _MASK_CHUNK=32)
