"""Making everything that the book ships again from raw data."""

from featrace.paths import shipped_folder
from featrace.recording import reproduce


def reproduce_shipped(prefix: str = "") -> None:
    """Replace each recorded run whose name begins with ``prefix``."""
    paths = [path for path in sorted(shipped_folder().glob("*.nc")) if path.name.startswith(prefix)]
    if not paths:
        raise ValueError(f"No recorded run in {shipped_folder()} begins with {prefix!r}.")
    for number, path in enumerate(paths, 1):
        print(f"{number} of {len(paths)}: {path.name}", flush=True)
        reproduce(path)
