"""transformers' SAM 2.1, which ours is held to."""

import logging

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
    def __init__(self, model, frames_rgba):
        self._model, self._shape = model, frames_rgba[0].shape[:2]
        video = torch.stack([pixels(rgba, model.image_size) for rgba in frames_rgba])
        self._session = Sam2VideoInferenceSession(video, *self._shape, model.device, model.device)

    def prompt(self, object_id, frame, points_xy_px, kinds):
        """A box is its two corners, of kinds 2 and 3."""
        scale = self._model.image_size / torch.tensor(self._shape[::-1])
        inputs = {
            "point_coords": (torch.tensor(points_xy_px) * scale)[None, None],
            "point_labels": torch.tensor(kinds)[None, None],
        }
        self._session.add_point_inputs(self._session.obj_id_to_idx(object_id), frame, inputs)
        self._session.obj_with_new_inputs.append(object_id)

    def labels(self, frame, reverse=False):
        """The highest logit above 0 wins."""
        output = self._model(self._session, frame_idx=frame, reverse=reverse)
        logits = torch.nn.functional.interpolate(output.pred_masks, self._shape, mode="bilinear")
        top, winner = logits[:, 0].max(dim=0)
        return np.where(top.cpu() > 0, np.array(output.object_ids)[winner.cpu()], 0)


def track_boxes(model, frames_rgba, boxes):
    tracker = Tracker(model, frames_rgba)
    for object_id, box in boxes.items():
        tracker.prompt(object_id, 0, [box[:2], box[2:]], [2, 3])
    return [tracker.labels(frame) for frame in range(len(frames_rgba))]
