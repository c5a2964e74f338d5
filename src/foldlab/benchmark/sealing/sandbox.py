"""Running other people's code under bubblewrap: no network, no home folder, no secrets, and few files."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from foldlab.base.code import PACKAGE
from foldlab.base.errors import UserError, missing_program
from foldlab.base.files import require_existing
from foldlab.benchmark.entries.recipes import Recipe
from foldlab.folding import shipped

_PACKAGE = PACKAGE.resolve()
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/etc/ld.so.cache", "/etc/alternatives")
_GPU_DEVICES = ("nvidia*", "kfd", "dri", "dxg")
_KEPT_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "OMP_NUM_THREADS",
    "LANG",
    "LC_ALL",
    "TERM",
    "COLUMNS",
)


@dataclass(frozen=True)
class Sandbox:
    """Every file keeps its path inside."""

    readable: tuple[Path, ...]
    secrets: tuple[Path, ...]
    """Hidden even where they lie within something readable."""

    @classmethod
    def around(cls, recipe: Recipe, expose: Sequence[Path], secrets: Sequence[Path]) -> Self:
        """Python with its packages, the submission's folder, and the `third_party` folder of the official layout."""
        if not cls.is_installed():
            raise UserError(
                f"{missing_program('Sealing a submission', 'bubblewrap')}. Or pass --trusted, if you trust its code."
            )
        require_existing(*expose)
        beside = [recipe.folder.parents[1] / "third_party"] if recipe.folder.parent.name == "submissions" else []
        python = [
            sys.prefix,
            sys.base_prefix,
            *site.getsitepackages(),
            *filter(sys.path.__contains__, [site.getusersitepackages()]),
        ]
        readable = [*map(Path, python), _PACKAGE, recipe.folder, *beside, *(path.resolve() for path in expose)]
        if too_wide := [path for path in readable if Path.home().resolve().is_relative_to(path.resolve())]:
            raise UserError(f"{too_wide[0]} holds your home folder, which a submission may not see. Move the code.")
        # The bundled sample has the labels of the demo's hidden split, and the shipped model is a head start.
        bundled = _PACKAGE / "demo", shipped.WEIGHTS.resolve().parent
        sandbox = cls(tuple(dict.fromkeys(readable)), (*(path.resolve() for path in secrets), *bundled))
        if inside := [path for path in readable for secret in sandbox.secrets if path.resolve().is_relative_to(secret)]:
            raise UserError(f"{inside[0]} lies within the benchmark's, the private or the run's folder. Move it out.")
        probe = subprocess.run(
            sandbox.wrap(["true"], [], []), capture_output=True, text=True, env=sandbox.environment()
        )
        if probe.returncode:
            raise UserError(
                f"bubblewrap cannot start here ({probe.stderr.strip()}). Allow user namespaces, or pass --trusted."
            )
        return sandbox

    @staticmethod
    def is_installed() -> bool:
        return shutil.which("bwrap") is not None

    def wrap(self, command: Sequence[str], readable: Sequence[Path], writable: Sequence[Path]) -> list[str]:
        """The command line that runs `command` inside, with these paths as well."""
        words = [str(shutil.which("bwrap")), "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/tmp"]
        visible = [*map(Path, _SYSTEM), *self.readable]
        mounts = [("--dev-bind", device) for pattern in _GPU_DEVICES for device in Path("/dev").glob(pattern)]
        words += [
            word
            for flag, path in mounts + [("--ro-bind-try", path) for path in visible]
            for word in (flag, str(path), str(path))
        ]
        for folder in visible:
            for secret in filter(Path.exists, self.secrets):
                if secret.is_relative_to(folder.resolve()):
                    words += ["--tmpfs", str(folder / secret.relative_to(folder.resolve()))]
        mounts = [("--ro-bind", path) for path in readable] + [("--bind", path) for path in writable]
        return [*words, *(word for flag, path in mounts for word in (flag, str(path), str(path))), "--", *command]

    @staticmethod
    def environment() -> dict[str, str]:
        """For bubblewrap itself, whose own environment can be read from inside."""
        kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        packages = os.pathsep.join([str(_PACKAGE.parent), *filter(sys.path.__contains__, [site.getusersitepackages()])])
        path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
        return kept | {"HOME": "/tmp", "USER": "submission", "PATH": path, "PYTHONPATH": packages}
