"""`foreshock intake`."""

import gc
from contextlib import suppress
from typing import Annotated

import typer

from foreshock.commands import options
from foreshock.importing import importing

COLLECT_EVERY_OBJECTS = 50_000
"""Each Kafka message counts as one. At Python's 700, the collector would walk through every batch several times."""


def intake(
    lateness_s: Annotated[
        float | None, typer.Option("--lateness", metavar="SECONDS", help="How long a record waits for earlier ones.")
    ] = None,
    model: options.ModelFile = None,
    partitions: options.Partitions = None,
    no_learn: options.NoLearn = False,
    no_predict: options.NoPredict = False,
    probe_address: options.ProbeAddress = None,
) -> None:
    """Check, order and pass on the JSON records of any producer, until interrupted. A second one stands by."""
    with importing():
        from foreshock import settings
        from foreshock.deployment import deploy
        from foreshock.live_trainer import LiveTrainer
        from foreshock.terminal import start_logging
        from models.file import Model
        from records.probes import serve_probes
        from replay.intake.serve import Intake
        from replay.intake.stream import Setup

    options.check_prediction(model, no_predict)
    start_logging(timestamps=True)
    configured = settings.load(
        lateness_s=lateness_s, partitions=partitions, learn=False if no_learn else None, probe_address=probe_address
    )
    with importing():  # loading a model imports its libraries
        given = Model.load(model) if model else None
    with (
        suppress(KeyboardInterrupt),
        deploy(configured, "intake", patient=True) as deployment,
        LiveTrainer(deployment.database, given, not no_predict, configured.learn) as trainer,
    ):
        setup = Setup(
            broker=deployment.broker,
            database=deployment.database,
            choose_model=trainer.choose,
            policy=configured.alerts,
            allowance_s=configured.lateness_s,
            partitions=configured.partitions,
            frame_rows=configured.frame_rows,
        )
        service = Intake(setup)
        serve_probes(configured.probe_address, service.trouble, service.unready)
        gc.set_threshold(COLLECT_EVERY_OBJECTS)
        service.run()
