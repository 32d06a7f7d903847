"""Reading torch tensors without importing torch."""

from typing import Any


def from_tensor(values: Any) -> Any:
    """A tensor, or a list of them, as arrays or numbers off its device and graph. All else passes through.

    The arrays may share the tensors' memory. Floats of fewer than 32 bits become float32, which is exact.
    """
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return [from_tensor(item) for item in values]
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    if values.is_floating_point() and values.element_size() < 4:
        values = values.float()
    return values.numpy() if values.ndim else values.item()
