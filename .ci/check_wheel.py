"""Build a wheel, install it in a clean environment outside the checkout, and use it as a reader would.

The base install is a real one. The extras take gigabytes, so the environment then borrows their packages from
the interpreter that runs this script, while featrace itself must still come from the wheel.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
BOOK_FILES = ("_config.yml", "_toc.yml", "book/", "data/", "notebooks/")
STRAYS = (
    "book/.DS_Store",
    "data/MNIST/raw/train-images-idx3-ubyte",
    "lib/featrace/__pycache__/kernels.nbi",
    "notebooks/.ipynb_checkpoints/toy-checkpoint.ipynb",
    "notebooks/runs/toy.ipynb",
    "notes.txt",
)
SMALL_TOY = "-p epochs 2 -p dimensions 6 -p train_size 300 -p test_size 100 -p tilt_seeds 2 -p tilt_sets 2"

USE_THE_LIBRARY = """
from importlib.util import find_spec
import numpy as np
import featrace as ft

assert not any(map(find_spec, ["torch", "IPython", "plotly"])), "The base install holds an extra."
rng = np.random.default_rng(0)
labels, (used, idle) = np.arange(300) % 2, rng.normal(size=(2, 300))
usage = ft.feature_usage({"used": used, "idle": idle}, labels + used, labels)
verdicts = usage.summary().set_index("feature")["verdict"].to_dict()
assert verdicts == {"used": "dependent", "idle": "not detected"}, verdicts
noise = rng.normal(size=(300, 8))
hard, easy = (ft.predict_accuracy(noise + gap * labels[:, None], labels).accuracy for gap in (0.2, 3))
assert hard < 0.8 < easy, (hard, easy)
"""
COMES_FROM_THE_INSTALL = """
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from featrace_book.paths import PROJECT_ROOT

places = {Path(entry) for entry in sys.path if PathFinder.find_spec("featrace", [entry])}
assert all(path.is_relative_to(sys.prefix) for path in [PROJECT_ROOT, *places]), (PROJECT_ROOT, places)
"""


class Install:
    """A virtual environment, and an empty folder of its user's."""

    def __init__(self, folder: Path) -> None:
        self.prefix, self.desk = folder / "env", folder / "desk"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": self.prefix}))
        self.desk.mkdir(parents=True, exist_ok=True)
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        # No data sets: the book must build without them, and with them it shows images that are not free.
        self.variables |= {"FEATRACE_DATA": str(folder / "data"), "FEATRACE_CACHE": str(folder / "cache")}

    def run(self, program: str, *arguments: str | Path, status: int = 0) -> str:
        command = [self.prefix / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.desk, env=self.variables, capture_output=True, text=True)
        said = done.stdout + done.stderr
        expect(done.returncode == status, f"{program} {arguments} exited with {done.returncode}:\n{said}")
        return said

    def add(self, wheel: Path) -> None:
        """pip installs the wheel, as a reader would. uv brings its dependencies first, which is quicker."""
        here = ["--python", self.prefix / "bin" / "python"]
        pinned = ["--constraint", CHECKOUT / "requirements.txt", wheel]
        self.run(sys.executable, "-m", "uv", "pip", "install", "--no-cache", *here, *pinned)
        self.run(sys.executable, "-m", "uv", "pip", "uninstall", *here, "featrace")
        self.run(sys.executable, "-m", "pip", *here, "install", "--no-compile", *pinned)

    def contents(self) -> dict[Path, int]:
        """When each installed file was written, apart from Python's own bytecode."""
        paths = [path for path in self.packages.rglob("*") if path.suffix != ".pyc"]
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        sys.exit(f"The wheel check failed: {otherwise}")


def build(folder: Path) -> Path:
    """An sdist from a littered copy of the checkout's files, and a wheel from that. Both must be exact."""
    git = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.check_output(git, cwd=CHECKOUT, text=True)
    files = {name for name in listing.split("\0") if (CHECKOUT / name).is_file()}
    for name in (*files, *STRAYS):
        (folder / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / name if name in files else __file__, folder / "copy" / name)
    command = [sys.executable, "-m", "build", "--quiet", "--quiet", "--installer", "uv"]
    subprocess.run([*command, "--outdir", folder, folder / "copy"], check=True)
    shutil.rmtree(folder / "copy")

    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    with tarfile.open(sdist) as archive:
        strays = {name.partition("/")[2] for name in archive.getnames()} - files - {"PKG-INFO"}
    expect(not strays, f"the sdist holds {sorted(strays)}")
    code = {name for name in files if name.startswith(("lib/", "notebooks/featrace_book/"))}
    wanted = {name.partition("/")[2] for name in code}
    wanted |= {f"featrace_book/_project/{name}" for name in files - code if name.startswith(BOOK_FILES)}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    expect(held == wanted, f"the wheel lacks {sorted(wanted - held)}, and adds {sorted(held - wanted)}")
    return wheel


def check_base(install: Install) -> None:
    install.run("python", "-c", COMES_FROM_THE_INSTALL + USE_THE_LIBRARY)
    table = shutil.copy(CHECKOUT / "examples" / "predictions.csv", install.desk)
    install.run("featrace", "analyze", table, "--label", "label", "--predictions", "epoch_*", "--out", "out")
    expect("ruler" in (install.desk / "out" / "report.html").read_text("utf-8"), "the report lacks a feature")
    for command in (["run", "toy"], ["book"], ["lab"]):
        said = install.run("featrace", *command, status=1)
        expect("papermill" in said.partition("pip install")[2], f"featrace {command[0]} says {said}")
    said = install.run("featrace", "reproduce", "mnist", status=1)
    expect("needs a clone" in said, f"featrace reproduce says {said}")


def borrow_extras(install: Install) -> None:
    # Python does not read the .pth files of a folder that is added so, which leaves out the editable install.
    (install.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n")
    install.variables["JUPYTER_PATH"] = str(Path(sys.prefix, "share", "jupyter"))  # nbconvert's templates


def check_extras(install: Install, book: Path | None) -> None:
    install.run("python", "-c", COMES_FROM_THE_INSTALL)
    install.run("featrace", "run", "notebooks/toy.ipynb", *SMALL_TOY.split(), "--out", "toy.html")
    expect("data:image/png" in (install.desk / "toy.html").read_text("utf-8"), "the toy run has no figure")
    if book:
        print(install.run("featrace", "book", "--out", book.resolve()), end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--book", type=Path, metavar="OUT", help="also build the book from it, into OUT/html")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        wheel, install = build(folder), Install(folder)
        venv.create(install.prefix, symlinks=True)
        install.add(wheel)
        before = install.contents()
        check_base(install)
        print(f"The base install of {wheel.name} works ({wheel.stat().st_size / 1e6:.0f} MB).", flush=True)
        borrow_extras(install)
        check_extras(install, options.book)
        changed = {path.name for path, _ in install.contents().items() ^ before.items()} - {"borrowed.pth"}
        expect(not changed, f"using it changed {sorted(changed)} in site-packages")
    print("So do the extras, and the install is unchanged.")


if __name__ == "__main__":
    main()
