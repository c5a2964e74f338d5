from textwrap import dedent

import pytest

from helpers import foldlab


@pytest.fixture
def submission(tmp_path):
    """The template, with more code appended. That code may wrap the hooks, which are kept as `plain_<hook>`."""

    def make(code="", name="entry"):
        folder = tmp_path / name
        assert foldlab("new", folder).status == 0
        with (folder / "submission.py").open("a") as file:
            file.write(
                "\nplain_model, plain_optimizer, plain_batch = build_model, build_optimizer, run_batch\n" + dedent(code)
            )
        return folder

    return make
