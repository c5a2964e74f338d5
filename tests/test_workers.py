import multiprocessing
import os
import signal
import sys

import pytest

from foldlab.base.errors import UserError
from foldlab.base.workers import core_count, map_many

pytestmark = pytest.mark.skipif(sys.platform != "linux" or core_count() < 2, reason="no workers are forked here")


def squares(count):
    return list(map_many(lambda number: number**2, iter(range(count))))


@pytest.mark.parametrize("count", [0, 1, 32, 1025, 2100])
def test_results_keep_their_order(count):
    assert squares(count) == [number**2 for number in range(count)]


def test_it_works_within_the_caller_s_own_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(squares, [100]) == squares(100)


def test_a_worker_s_error_or_death_reaches_the_caller():
    def refuse(number):
        if number == 50:
            raise UserError("fifty")

    with pytest.raises(UserError, match="fifty"):
        list(map_many(refuse, range(100)))
    with pytest.raises(ChildProcessError, match="killed"):
        list(map_many(lambda number: number == 50 and os.kill(os.getpid(), signal.SIGKILL), range(100)))
