"""The long fault harness: python -m bench.faults [FAULTS] [SEED]. Exits with 1 if any view differs from a clean run."""

import sys
import tempfile
import time
from pathlib import Path

from replay.simulator import simulate
from tests.faults.harness import FAULTS, Storm, clean_run, own_services

SPEED = 200


def main(count: int = 104, seed: int = 0) -> int:
    with tempfile.TemporaryDirectory(prefix="foreshock-bench-") as folder, own_services(Path(folder)) as new_site:
        simulate(trace := Path(folder, "trace"), tasks=300, hours=5, seed=seed)
        expected = clean_run(new_site(), trace)
        with Storm(new_site(), trace, SPEED, seed) as storm:
            storm.add_worker()
            storm.add_worker()
            storm.add_intake()
            plan = [FAULTS[number % len(FAULTS)] for number in range(count)]
            storm.random.shuffle(plan)
            for number, fault in enumerate(plan, 1):
                storm.deal(fault)
                print(time.strftime("%H:%M:%S"), number, fault, flush=True)
            storm.finish()
            problems = storm.problems(expected)
    rows = sum(map(len, expected.values())) * len(storm.clusters)
    print(*(f"{number:4} {fault}" for fault, number in sorted(storm.dealt.items())), *problems, sep="\n")
    print(f"{count} faults over {len(storm.clusters)} replays, {rows:,} rows compared, {len(problems)} differences")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
