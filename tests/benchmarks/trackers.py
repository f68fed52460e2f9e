"""The peers of speed.py and detectors.py. They give frames a second."""

import time
from typing import NamedTuple

import numpy as np

FILLING = 17  # frames until SAM's memory bank is full


class Peer(NamedTuple):
    fps: float
    kernels_ms: float | None  # of its last frame, on a GPU


def warm_up(frames):
    """How many of them are left out. A run that is too short to fill the bank keeps its last."""
    return min(FILLING, frames - 2)


def transformers_sam(weights, frames_rgba, boxes, size, device, compiled=False):
    """In bfloat16 on a GPU. Its frames are decoded and resized beforehand, and it draws nothing."""
    import torch
    from transformers import Sam2VideoInferenceSession

    from support import sam2_reference

    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    model = sam2_reference.load(weights, size).to(device, dtype)
    if compiled:
        for part in (model.vision_encoder, model.mask_decoder, model.memory_encoder):
            part.compile(dynamic=False)
        model.memory_attention.compile(dynamic=True)
    video = torch.stack([sam2_reference.pixels(rgba, size) for rgba in frames_rgba])
    height, width = frames_rgba[0].shape[:2]
    session = Sam2VideoInferenceSession(video, height, width, *[device] * 3, dtype=dtype)
    for number, box in enumerate(boxes, 1):
        corners = torch.tensor(box).reshape(1, 1, 2, 2) * size / torch.tensor([width, height])
        inputs = {"point_coords": corners, "point_labels": torch.tensor([[[2, 3]]])}
        session.add_point_inputs(session.obj_id_to_idx(number), 0, inputs)
        session.obj_with_new_inputs.append(number)
    moments, on_gpu = [], [torch.profiler.ProfilerActivity.CUDA]
    *timed, last = range(len(frames_rgba))
    with torch.inference_mode():
        for frame in timed if device == "cuda" else [*timed, last]:
            model(session, frame_idx=frame).pred_masks.sum().item()
            moments.append(time.perf_counter())
        fps = 1 / np.median(np.diff(moments[warm_up(len(moments)) :]))
        if device != "cuda":
            return Peer(fps, None)
        with torch.profiler.profile(activities=on_gpu) as profile:
            model(session, frame_idx=last).pred_masks.sum().item()
    return Peer(fps, sum(each.self_device_time_total for each in profile.key_averages()) / 1e3)


def _session(model, backend):
    import onnxruntime

    if backend == "cuda":
        onnxruntime.preload_dlls()
    provider = f"{backend.upper()}ExecutionProvider"
    session = onnxruntime.InferenceSession(model, providers=[provider])
    assert session.get_providers()[0] == provider
    return session


def plain_loop(model, video, frames):
    """As demos do it: OpenCV, ONNX Runtime with CUDA, and NumPy. It stops short of the screen."""
    import cv2

    session = _session(model, "cuda")
    (fed,), capture = session.get_inputs(), cv2.VideoCapture(str(video))
    colours, moments = np.array([(0, 0, 0), (0, 200, 0)], np.uint8), []
    for _ in range(frames):
        _, bgr = capture.read()
        rgb = cv2.cvtColor(cv2.resize(bgr, fed.shape[:1:-1]), cv2.COLOR_BGR2RGB)
        tensor = rgb.transpose(2, 0, 1)[None].astype(np.float32) / 255
        labels = session.run(None, {fed.name: tensor})[0][0].argmax(axis=0).astype(np.uint8)
        labels = cv2.resize(labels, bgr.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        cv2.addWeighted(bgr, 0.5, colours[labels], 0.5, 0)
        moments.append(time.perf_counter())
    return 1 / np.median(np.diff(moments))


def plain_detector_loop(model, video, frames, backend, threshold=0.3):
    """The same for YOLOX, or for a YOLOv8-seg, which has a second output."""
    import cv2

    session, capture, moments = _session(model, backend), cv2.VideoCapture(str(video)), []
    (fed,), has_masks = session.get_inputs(), len(session.get_outputs()) > 1
    side = fed.shape[-1]
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(side // s) for x in range(side // s)]
    grid = np.array(cells, np.float32)
    for _ in range(frames):
        _, bgr = capture.read()
        zoom = side / max(bgr.shape)
        small, padded = cv2.resize(bgr, None, fx=zoom, fy=zoom), np.full((side, side, 3), 114, "u1")
        padded[: len(small), : small.shape[1]] = small
        tensor = cv2.dnn.blobFromImage(padded, 1 / 255 if has_masks else 1, swapRB=has_masks)
        (rows,), *maps = session.run(None, {fed.name: tensor})
        if has_masks:
            boxes, scores, weights = np.split(rows.T, [4, -maps[0].shape[1]], axis=1)
        else:
            boxes = np.hstack([rows[:, :2] + grid[:, :2], np.exp(rows[:, 2:4])]) * grid[:, 2:]
            scores = rows[:, 4:5] * rows[:, 5:]
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]) / zoom
        best, painted = scores.max(axis=1), bgr.copy()
        passed = np.flatnonzero(best > threshold)
        kept = cv2.dnn.NMSBoxesBatched(
            boxes[passed], best[passed], scores[passed].argmax(axis=1), threshold, 0.45
        )
        for row in passed[list(kept)]:
            x, y, width, height = boxes[row].clip(0).astype(int)
            cv2.rectangle(painted, (x, y, width, height), (0, 200, 0), 2)
            if has_masks:
                logits = np.tensordot(weights[row], maps[0][0], 1)
                inside = cv2.resize(logits, (max(bgr.shape),) * 2)[: len(bgr), : bgr.shape[1]]
                box = np.s_[y : y + height, x : x + width]
                painted[box][inside[box] > 0] = 0, 200, 0
        cv2.addWeighted(bgr, 0.5, painted, 0.5, 0)
        moments.append(time.perf_counter())
    return 1 / np.median(np.diff(moments))
