"""Recording a network's last hidden layer during training, along with its logits."""

from featrace.extras import needing

with needing("torch", "Training a network"):
    import torch
    from torch import nn


class WithHiddenLayer(nn.Module):
    """Trains as the sequential ``model`` does. In evaluation, the last layer's inputs follow the logits."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        *body, self.head = model.children()
        self.body = nn.Sequential(*body)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.body(inputs)
        logits = self.head(hidden)
        return logits if self.training else torch.cat([logits, hidden], dim=1)
