import pytest

from records.schema import SECOND_US
from replay.pacing import Pace


class Clock:
    now_s = 0.0

    def sleep(self, seconds):
        self.now_s += seconds


def test_records_fall_due_at_the_chosen_speed_from_the_first_that_is_in_the_trace():
    clock = Clock()
    pace = Pace(60, earliest_us=600 * SECOND_US, now=lambda: clock.now_s, sleep=clock.sleep)
    assert pace.wait_for(0) == 600 * SECOND_US
    assert clock.now_s == 0
    assert pace.wait_for(720 * SECOND_US) == 720 * SECOND_US
    assert clock.now_s == pytest.approx(2)


def test_a_replay_that_fell_behind_catches_up():
    clock = Clock()
    pace = Pace(10, earliest_us=0, now=lambda: clock.now_s, sleep=clock.sleep)
    pace.wait_for(0)
    clock.sleep(5)
    assert pace.wait_for(SECOND_US) == 50 * SECOND_US
    assert clock.now_s == 5
