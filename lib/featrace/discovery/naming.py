"""Words for the findings among images, where an image-text model has a phrase that fits closely."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from featrace.base.arguments import stream
from featrace.features.concept_scores import concepts
from featrace.inputs.pictures import Pictures

# Below this, phrases named findings wrongly, such as dark corners as glare.
LEAST_AUC = 0.9
MEMBERS, OTHERS = 32, 96  # images that are scored for each finding, and for all findings to compare with
PHRASES = (
    *("a coloured sticker", "a label with text", "a watermark", "a logo", "a date stamp", "a caption"),
    *("handwriting", "pen marks", "an arrow", "a ruler", "a scale bar", "a colour chart", "a grid"),
    *("a dark round frame", "a black border", "a white border", "a white background", "a black background"),
    *("blur", "noise", "glare", "a shadow", "bright light", "dim light", "faded colours", "no colours"),
    *("hair", "air bubbles", "a bandage", "a tube", "wires", "a glove", "a hand", "a person", "glasses"),
    *("a hat", "a beard", "water", "snow", "grass", "sand", "sky", "trees", "flowers", "a road", "a fence"),
    *("a cage", "buildings", "furniture", "a vehicle", "fog", "rain", "a night sky", "a cartoon style"),
)
WORDS = (
    "A phrase in a name is the best fit of a list, as an image-text model sees it. Check it on the examples."
)
NO_FIT = "No phrase fits a finding closely, so look at the examples."
NO_WORDS = (
    "Look-alikes have no name, so look at their examples. phrases=True tries to name them with an image-text "
    "model, which it downloads once (1.5 GB)."
)


def worded(pictures: Pictures, flags: pd.DataFrame, phrases: Sequence[str], seed: int) -> dict[str, str]:
    """New names for those columns of ``flags`` whose images a phrase tells from the others.

    An image costs a tenth of a second or more, so only a sample is scored.
    """
    from sklearn.metrics import roc_auc_score

    shuffled = stream(seed, "naming").permutation(len(flags))
    sides = [(shuffled[flag][:MEMBERS], shuffled[~flag][:OTHERS]) for flag in flags.to_numpy()[shuffled].T]
    rows = np.unique(np.concatenate([side for pair in sides for side in pair]))
    scores = concepts(pictures.take(rows), {phrase: phrase for phrase in phrases}).set_axis(rows)
    names = {}
    for name, (members, others) in zip(flags, sides, strict=True):
        sample = scores.loc[np.r_[members, others]]
        aucs = {phrase: roc_auc_score(sample.index.isin(members), sample[phrase]) for phrase in sample}
        aucs |= {f"without {phrase}": 1 - auc for phrase, auc in aucs.items()}
        if aucs[best := max(aucs, key=aucs.__getitem__)] >= LEAST_AUC:
            names[name] = f"{best} ({name})"
    return names
