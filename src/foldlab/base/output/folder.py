"""Writing a folder of a known format, such as a data set or a run. A hidden file there lists what foldlab wrote."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from foldlab.base.errors import AlreadyFinished
from foldlab.base.files import read_json, write_json
from foldlab.base.output import rules
from foldlab.base.output.formats import FolderFormat


@contextmanager
def claim_folder(
    form: FolderFormat, folder: Path, plan: rules.Plan, force: bool, reopen: bool = False
) -> Iterator[Path]:
    """Give the folder to write in: `folder` itself, or a hidden one within it while it holds other work.

    With `reopen`, finished work of the same plan is given back, which suits one part of a larger result.
    """
    claim = _Claim(form, folder)
    with rules.only_writer(form.own_path(folder, "lock"), folder):
        claim.end_swap()
        work = claim.begin(rules.as_stored(plan), force, reopen)
        try:
            yield work
        finally:
            claim.note_files(work)
        if work != folder:
            claim.swap()


def working_folder(form: FolderFormat, folder: Path) -> Path:
    """Where the newest work on a folder is."""
    stage = _Claim(form, folder).stage
    return stage if stage.exists() else folder


def wait_for_writer(form: FolderFormat, folder: Path) -> None:
    if folder.exists():
        with FileLock(form.own_path(folder, "lock")):
            pass


def abandon(form: FolderFormat, work: Path, keep: str | None = None) -> None:
    """Delete claimed work that leads nowhere, so that any plan may start. `keep` is a file that says why."""
    for name in form.files_in(work) - {keep}:
        rules.delete(work, name)
    write_json(form.own_path(work, "plan.json"), None)


class _Claim:
    def __init__(self, form: FolderFormat, folder: Path) -> None:
        self.form, self.folder, self.stage = form, folder, form.own_path(folder, "new")
        self.record, self.swap_record = form.own_path(folder, "files.json"), self.stage / "swap.json"

    def begin(self, plan: rules.Plan, force: bool, reopen: bool) -> Path:
        form, folder = self.form, self.folder
        started, own, is_finished = form.plan(folder), self._own_files(), form.is_finished(folder)
        changed = rules.changes(started, plan) if started else []
        if is_finished:
            form.read(folder)
            if not force and not (reopen and started and not changed):
                raise AlreadyFinished(f"{folder} holds a finished {form.kind}. Choose another folder, or pass --force.")
        elif own and changed and not force:
            raise rules.other_plan(folder, form.kind, changed)
        if strangers := form.files_in(folder) - own:
            raise rules.in_the_way(folder / min(strangers))
        if force if is_finished else own and changed:
            if form.plan(self.stage) != plan and self.stage.exists():
                shutil.rmtree(self.stage)
            write_json(form.own_path(self.stage, "plan.json"), plan)
            return self.stage
        for name in () if started else own:
            rules.delete(folder, name)
        write_json(form.own_path(folder, "plan.json"), plan)
        self.record.unlink(missing_ok=True)
        return folder

    def note_files(self, work: Path) -> None:
        files = self.form.files_in(work)
        if work == self.folder:
            write_json(self.record, sorted(files))
        elif not files:
            shutil.rmtree(work)

    def swap(self) -> None:
        write_json(self.swap_record, [sorted(self._own_files()), sorted(self.form.files_in(self.stage))])
        self.end_swap()

    def end_swap(self) -> None:
        """Every step may be repeated. The summary goes first and comes last, so a mixture never looks finished."""
        if not self.swap_record.exists():
            return
        (old, new), summary = read_json(self.swap_record), self.form.summary
        if self.form.is_finished(self.stage):
            for name in (summary, *set(old).difference(new)):
                rules.delete(self.folder, name)
            write_json(self.record, new)
            for name in (self.form.own_path(Path(), "plan.json").name, *set(new) - {summary}, summary):
                rules.move(name, self.stage, self.folder)
        shutil.rmtree(self.stage)

    def _own_files(self) -> set[str]:
        """Version 0.1 kept no record, and a killed command leaves none. There the format's names stand in for it."""
        named = self.form.files_in(self.folder)
        if self.record.exists():
            return named.intersection(read_json(self.record))
        return named if self.form.is_started(self.folder) else set()
