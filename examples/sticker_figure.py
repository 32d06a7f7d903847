"""Draw the figure of the README and the book's first page again. It is the main figure of the chapter on
stickers, which builds from its recorded run. It needs the extra `book`.
"""

import base64
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from featrace_book.paths import PROJECT_ROOT
from featrace_book.runner.notebooks import execute, find_notebook

with TemporaryDirectory() as folder:
    executed = Path(folder) / "sticker.ipynb"
    execute(find_notebook("sticker"), {}, executed)
    cells = json.loads(executed.read_text(encoding="utf-8"))["cells"]

(cell,) = (cell for cell in cells if "main-figure" in cell["metadata"].get("tags", []))
(picture,) = (output["data"]["image/png"] for output in cell["outputs"] if "image/png" in output["data"])
(PROJECT_ROOT / "book" / "_static" / "sticker.png").write_bytes(base64.b64decode("".join(picture)))
