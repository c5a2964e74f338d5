"""Writing the one file that the user has named."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foldlab.base.errors import AlreadyFinished, UserError
from foldlab.base.files import read_json, write_json
from foldlab.base.output import rules


def require_new_file(path: Path, force: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the file to write.")
    if path.exists() and not force:
        raise AlreadyFinished(f"{path} exists. Choose another file, or pass --force.")


@contextmanager
def claim_file(path: Path, kind: str, plan: rules.Plan, force: bool) -> Iterator[Path]:
    """Give a hidden folder beside the file, which keeps unfinished work across an interruption."""
    require_new_file(path, force)
    stage, plan = path.with_name(f".{path.name}.new"), rules.as_stored(plan)
    plan_path, work = stage / "plan.json", stage / "work"
    with rules.only_writer(stage / "lock", path):
        if work.exists() and (changed := rules.changes(read_json(plan_path), plan)):
            if not force:
                raise rules.other_plan(path, kind, changed)
            shutil.rmtree(work)
        write_json(plan_path, plan)
        try:
            yield work
        except UserError:
            shutil.rmtree(stage)
            raise
        shutil.rmtree(stage)
