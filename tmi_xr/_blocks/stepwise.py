"""Computing independent tasks under a progress bar."""

from collections.abc import Sequence
from typing import Any

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import compute, thread_count

_MOST_STEPS = 50  # since threads wait for each other at the end of a step


def compute_stepwise(tasks: Sequence[Any], progress: bool | None, what: str) -> list[Any]:
    results: list[Any] = []
    with progress_bar(progress, total=len(tasks), desc=what, unit=" blocks") as bar:
        step = thread_count() * -(-len(tasks) // (_MOST_STEPS * thread_count()))
        step = len(tasks) if bar.disable else step
        for start in range(0, len(tasks), step):
            results += compute(tasks[start : start + step])
            bar.update(len(results) - bar.n)
    return results
