"""Loaded history is learned from, though it passes faster than a refit."""

from foreshock.trainer import Trainer
from models.file import Model
from records.schema import DAY_US, HOUR_US, MINUTE_US
from storage import clusters
from storage.database import Database
from storage.learning import Decision
from storage.migrate import migrate

FIRST_US = 20_000 * DAY_US


def test_a_refit_that_the_clock_has_overtaken_is_followed_by_one_of_the_present(database_url):
    migrate(database := Database(database_url))
    trainer = Trainer(database, clusters.ensure(database, "hpc", clusters.LIVE, "UTC", 1), FIRST_US, learn=True)
    trainer.give(Model(), True, FIRST_US)
    model_id, now_us = trainer.current(FIRST_US), FIRST_US + 14 * DAY_US + HOUR_US
    trainer.current_live(now_us, Decision(FIRST_US + HOUR_US, model_id, "kept"))
    assert trainer.due(now_us + MINUTE_US) == now_us + MINUTE_US
    trainer.current_live(now_us + 2 * MINUTE_US, Decision(now_us + MINUTE_US, model_id, "kept"))
    assert trainer.due(now_us + 3 * MINUTE_US) is None
