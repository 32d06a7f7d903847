"""The names of feature extractors: ``[untrained:]library:model[@layer]``."""

import re
from dataclasses import dataclass, replace

_NAME = re.compile(r"(untrained:)?(timm|torchvision|transformers|descriptor):([^@\s][^@]*)(?:@(\S+))?")


@dataclass(frozen=True)
class Extractor:
    """A network, and the layer whose output is the embedding. No layer means the network's own embedding."""

    library: str
    model: str
    pretrained: bool
    layer: str | None

    @property
    def network(self) -> "Extractor":
        """What the extractors that one forward pass can serve have in common."""
        return replace(self, layer=None)

    @property
    def kind(self) -> str:
        """``pretrained``, ``untrained``, or ``descriptor`` for a hand-crafted one."""
        if self.library == "descriptor":
            return "descriptor"
        return "pretrained" if self.pretrained else "untrained"

    @property
    def family(self) -> str:
        """The letters that begin the model's name, without a version: ``resnet``, ``mobilenet``, ``dino``."""
        if self.library == "descriptor":
            return "descriptor"
        stem = self.model.rpartition("/")[2].lower()
        letters = re.match(r"[a-z]+?(?=v\d|[^a-z]|$)", stem)
        return letters[0] if letters else stem

    def __str__(self) -> str:
        prefix, suffix = "" if self.pretrained else "untrained:", f"@{self.layer}" if self.layer else ""
        return f"{prefix}{self.library}:{self.model}{suffix}"


def parse_extractor(name: str) -> Extractor:
    """Read a name such as ``timm:resnet18.a1_in1k@layer3`` or ``untrained:torchvision:mobilenet_v2``."""
    parts = _NAME.fullmatch(name)
    if parts is None or (parts[2] == "descriptor" and (parts[1] or parts[4])):
        raise ValueError(
            f"{name!r} is not an extractor. Write [untrained:]library:model[@layer], with timm, torchvision, "
            "transformers or descriptor as the library, such as 'timm:resnet18.a1_in1k@layer3'."
        )
    return Extractor(parts[2], parts[3], parts[1] is None, parts[4])
