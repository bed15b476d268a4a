import time

import pytest

from warpwatch_orchestrator.dispatch.pacer import Pacer


@pytest.mark.parametrize(("cost", "pause"), [(0.001, 1), (0.03, 3), (2, 5)])
def test_costly_work_is_repeated_less_often_but_every_few_seconds(monkeypatch, cost, pause):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    monkeypatch.setattr(time, "thread_time", lambda: now)
    pacer = Pacer(1, cpu_share=0.01)
    with pacer.working():
        now = cost
    now = pause - 0.1
    assert not pacer.is_due
    now = pause + 0.1
    assert pacer.is_due
