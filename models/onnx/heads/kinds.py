"""Lists the kinds of model output, for `--kind`, the TOML file, `inspect` and the window."""

from maskscope.models.onnx.heads import (
    features,
    labels,
    mask,
    matte,
    multilabel,
    picture,
    scalar,
    scores,
)
from maskscope.models.onnx.heads.base import Head

# Where several recognise an output, the last one wins.
HEADS: dict[str, Head] = {
    head.kind: head
    for head in (
        scores.ScoresHead(),
        multilabel.MultilabelHead(),
        mask.MaskHead(),
        matte.MatteHead(),
        labels.LabelsHead(),
        scalar.ScalarHead(),
        picture.PictureHead(),
        features.FeaturesHead(),
    )
}


def kinds_for(channels: int) -> list[str]:
    return [kind for kind, head in HEADS.items() if head.accepts(channels)]
