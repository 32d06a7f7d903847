"""Adds the book's files to the wheel and the sdist. An editable install reads them from the checkout."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Not all of data/, where someone may keep data sets that must not be passed on.
PATTERNS = ("_config.yml", "_toc.yml", "book/**/*", "notebooks/**/*.ipynb", "data/*", "data/recorded/*.nc")


class BookFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        prefix = "featrace_book/_project/" if self.target_name == "wheel" else ""  # see featrace_book.paths
        for pattern in PATTERNS:
            for path in Path(self.root).glob(pattern):
                name = path.relative_to(self.root).as_posix()
                if path.is_file() and not self.build_config.path_is_excluded(name):  # by .gitignore
                    build_data["force_include"][str(path)] = prefix + name
