from collections import Counter

import pytest

from tmi_xr._blocks.sweep import shared_out


@pytest.mark.parametrize(
    ("holders", "threads", "homes"),
    [
        pytest.param(["b", "a", "a", "b"], {"a": 1, "b": 1}, ["b", "a", "a", "b"], id="even"),
        pytest.param(["ab", "ab", "a", "a"], {"a": 1, "b": 1}, ["b", "b", "a", "a"], id="replicas"),
        pytest.param(["a", "a", "a", "a"], {"a": 1, "b": 1}, ["a", "a", "b", "b"], id="joined"),
        pytest.param(["a", "c"], {"a": 1, "b": 1}, ["a", "b"], id="paused"),
        pytest.param(["", "b"], {"a": 1, "b": 1}, [None, "b"], id="unread"),
    ],
)
def test_a_block_moves_only_to_even_the_load(holders, threads, homes):
    assert shared_out(holders, threads) == homes


def test_a_worker_gets_blocks_in_proportion_to_its_threads():
    assert Counter(shared_out(["a"] * 8, {"a": 1, "b": 3})) == {"a": 2, "b": 6}
