"""How demos usually get scores from the GPU to a texture. The caller uploads their RGBA."""

import cv2
import numpy as np
import torch


def numpy_opencv(scores_chw, rgba, colours):
    """Argmax first, then a nearest resize: coarser than the others, and cheaper."""
    scores = torch.from_numpy(scores_chw).cuda()
    height, width = rgba.shape[:2]

    def frame():
        labels = scores.cpu().numpy().argmax(axis=0).astype(np.uint8)
        labels = cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST)
        return cv2.addWeighted(rgba, 0.5, colours[labels], 0.5, 0)

    return frame


def pytorch(scores_chw, rgba, colours):
    """Bilinear argmax and blend on the GPU, then a download."""
    scores, picture, table = (torch.from_numpy(a).cuda() for a in (scores_chw, rgba, colours))

    def frame():
        large = torch.nn.functional.interpolate(scores[None], rgba.shape[:2], mode="bilinear")
        return (picture // 2 + table[large[0].argmax(dim=0)] // 2).cpu().numpy()

    return frame
