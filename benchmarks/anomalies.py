"""How often `row_count` catches a halved or doubled volume, and how often it cries wolf.

    python benchmarks/anomalies.py [--series 500] [--seed 1]

The series are synthetic. Each has its own size, trend, weekly rhythm, noise and length, with a
few bad and missing points in its past. Its last point is judged as drawn, halved and doubled.
"""

import argparse
import math
import random
from typing import NamedTuple

from ods_engine.config.schema import HealthSection
from ods_engine.features.health.baseline import DAY, WEEK
from ods_engine.features.health.volumes import judge_volume


class Family(NamedTuple):
    name: str
    #: Whether each volume is added to the table, or replaces it.
    grows: bool = False
    step_secs: int = DAY
    weeks: tuple[float, float] = (5, 12)
    #: The standard deviation of a volume's logarithm.
    noise: tuple[float, float] = (0.02, 0.10)


STEADY = (
    Family("Daily, replaced"),
    Family("Daily, appended", grows=True),
    Family("Hourly, replaced", step_secs=3600, weeks=(4, 5.5)),
    Family("Hourly, appended", grows=True, step_secs=3600, weeks=(4, 5.5)),
)
HARD = (
    Family("Daily, 10 to 20% noise", noise=(0.10, 0.20)),
    Family("Daily, 10 to 20 days of history", weeks=(10 / 7, 20 / 7)),
)


def draw(rng: random.Random, family: Family) -> list[tuple[float, float]]:
    """(time, volume) pairs. The last is ordinary."""
    size = 10 ** rng.uniform(2.7, 6)
    trend = rng.uniform(-0.01, 0.03) / WEEK
    weekend = rng.choice([1, rng.uniform(0.2, 0.8), rng.uniform(1.2, 2)])
    weekdays = [rng.uniform(0.9, 1.1) * (weekend if day > 4 else 1) for day in range(7)]
    daily_swing, noise = rng.uniform(0, 0.8), rng.uniform(*family.noise)
    start = rng.randrange(7) * DAY + rng.randrange(24) * 3600
    count = int(rng.uniform(*family.weeks) * WEEK / family.step_secs)
    volumes = []
    for index in range(count):
        at = start + index * family.step_secs
        rhythm = weekdays[at // DAY % 7] * math.exp(daily_swing * math.sin(at / DAY * math.tau))
        volume = size * rhythm * math.exp(trend * at + rng.gauss(0, noise))
        if index < count - 1 and rng.random() < 0.02:
            volume *= rng.choice([0.5, 2])
        volumes.append((at + rng.uniform(0, family.step_secs / 24), volume))
    return volumes


def is_flagged(
    volumes: list[tuple[float, float]], unseen: set[int], factor: float, grows: bool
) -> bool:
    counts, total = [], 0.0
    for index, (at, volume) in enumerate(volumes):
        total = total * grows + volume * (factor if index == len(volumes) - 1 else 1)
        if index not in unseen:
            counts.append((at, round(total)))
    verdict = judge_volume(counts, HealthSection().min_history_days)
    # Unknown counts as a miss.
    return verdict is not None and verdict.is_anomaly


def measure(family: Family, series: int, seed: int) -> tuple[float, float, float]:
    """The shares flagged when halved, when doubled, and as drawn."""
    rng = random.Random(f"{seed} {family.name}")
    halved = doubled = untouched = 0
    for _ in range(series):
        volumes = draw(rng, family)
        unseen = {index for index in range(len(volumes) - 1) if rng.random() < 0.02}
        halved += is_flagged(volumes, unseen, 0.5, family.grows)
        doubled += is_flagged(volumes, unseen, 2, family.grows)
        untouched += is_flagged(volumes, unseen, 1, family.grows)
    return halved / series, doubled / series, untouched / series


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print("| Series | Halved, caught | Doubled, caught | False alarms |\n|---|---|---|---|")
    for family in (*STEADY, *HARD):
        shares = measure(family, args.series, args.seed)
        print(f"| {family.name} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
