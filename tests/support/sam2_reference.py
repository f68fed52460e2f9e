"""transformers' SAM 2.1, which ours is held to."""

import logging
from functools import partial
from unittest import mock

import numpy as np
import torch
from PIL import Image
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

# It warns about a key in the published config.
logging.getLogger("transformers.models.sam2_video").setLevel(logging.ERROR)

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load(folder, size):
    config, side = Sam2VideoConfig.from_pretrained(folder), size // 16
    config.image_size = config.prompt_encoder_config.image_size = size
    config.memory_attention_rope_feat_sizes = [side, side]
    config.vision_config.backbone_feature_sizes = [[side * n] * 2 for n in (4, 2, 1)]
    model = Sam2VideoModel.from_pretrained(folder, config=config, dtype=torch.float32)
    return model.eval().requires_grad_(False)


def pixels(rgba, size):
    resized = Image.fromarray(rgba[..., :3]).resize((size, size), Image.Resampling.BILINEAR)
    return torch.from_numpy((np.asarray(resized) / 255 - MEAN) / STD).permute(2, 0, 1).float()


class Tracker:
    """A session for each object. In a shared one, transformers lets a click on one object
    harden the memories of all, which Meta's predictor does not.
    """

    def __init__(self, model, frames_rgba):
        self._model, self._shape, self._sessions = model, frames_rgba[0].shape[:2], {}
        self._video = torch.stack([pixels(rgba, model.image_size) for rgba in frames_rgba])

    def _session(self, object_id):
        if object_id not in self._sessions:
            device = self._model.device
            self._sessions[object_id] = Sam2VideoInferenceSession(
                self._video, *self._shape, device, device, dtype=torch.float32
            )
        return self._sessions[object_id]

    def draw(self, object_id, frame, inside):
        session, size = self._session(object_id), self._model.image_size
        mask = torch.from_numpy(inside)[None, None].float()
        mask = torch.nn.functional.interpolate(mask, size, mode="bilinear", antialias=True) >= 0.5
        session.add_mask_inputs(session.obj_id_to_idx(object_id), frame, mask.float())
        session.obj_with_new_inputs.append(object_id)

    def prompt(self, object_id, frame, points_xy_px, kinds):
        """A box is its two corners, of kinds 2 and 3."""
        session = self._session(object_id)
        scale = self._model.image_size / torch.tensor(self._shape[::-1])
        inputs = {
            "point_coords": (torch.tensor(points_xy_px) * scale)[None, None],
            "point_labels": torch.tensor(kinds)[None, None],
        }
        session.add_point_inputs(session.obj_id_to_idx(object_id), frame, inputs)
        session.obj_with_new_inputs.append(object_id)

    def _run(self, session, frame, reverse):
        """A correction gets the frame's logits, as in Meta's predictor but not in transformers."""
        tracked = session.output_dict_per_obj[0]["non_cond_frame_outputs"].get(frame)
        previous = (
            tracked["pred_masks"].clamp(-32, 32)
            if tracked and session.obj_with_new_inputs
            else None
        )
        if previous is not None:
            previous = previous.reshape(1, 1, *previous.shape[-2:])
        step = partial(self._model._run_single_frame_inference, prev_sam_mask_logits=previous)
        with mock.patch.object(self._model, "_run_single_frame_inference", step):
            return self._model(session, frame_idx=frame, reverse=reverse)

    def labels(self, frame, reverse=False):
        """The highest logit above 0 wins."""
        outputs = [self._run(s, frame, reverse) for s in self._sessions.values()]
        logits = torch.cat([output.pred_masks for output in outputs])
        top, winner = torch.nn.functional.interpolate(logits, self._shape, mode="bilinear").max(
            dim=0
        )
        return np.where(
            top[0].cpu() > 0, np.array(list(self._sessions))[winner[0].cpu().numpy()], 0
        )


def track_boxes(model, frames_rgba, boxes):
    tracker = Tracker(model, frames_rgba)
    for object_id, box in boxes.items():
        tracker.prompt(object_id, 0, [box[:2], box[2:]], [2, 3])
    return [tracker.labels(frame) for frame in range(len(frames_rgba))]
