"""Replays searches on recorded timings, with no seeds to help, to compare Optuna's samplers."""

import functools
import itertools
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import click
from optuna.samplers import BaseSampler, TPESampler

from ocl_dsl.autotune.proposals import propose
from ocl_dsl.autotune.space import SearchSpace, Values, identity

RECORDINGS = sorted((Path(__file__).parent / "recorded").glob("*.json"))
Strategy = Callable[[SearchSpace, Mapping[str, float], int], Iterator[Values]]


def at_random(space: SearchSpace, tried: Mapping[str, float], seed: int) -> Iterator[Values]:
    candidates = list(space.candidates())
    return iter(random.Random(seed).sample(candidates, len(candidates)))


def _with(sampler: Callable[..., BaseSampler]) -> Strategy:
    return lambda space, tried, seed: propose(space, tried, seed, sampler(seed=seed))


STRATEGIES: dict[str, Strategy] = {
    "ours": propose,
    "multivariate TPE": _with(functools.partial(TPESampler, multivariate=True)),
    "random": at_random,
}


def replay(recording: Path, strategy: Strategy, seed: int, trials: int = 40) -> float:
    """The best time that a search finds, as a multiple of the best there is."""
    recorded = json.loads(recording.read_text())
    choices, rows = recorded["choices"], recorded["milliseconds"]
    times = {identity(dict(zip(choices, row[:-1], strict=True))): row[-1] for row in rows}
    space, tried = SearchSpace(choices, allows=lambda x: identity(x) in times), dict[str, float]()
    for values in itertools.islice(strategy(space, tried, seed), trials):
        tried[identity(values)] = times[identity(values)]
    return float(min(tried.values()) / min(times.values()))


@click.command(help=__doc__)
@click.option("--seeds", default=10)
@click.option("--only", type=click.Choice(list(STRATEGIES)), multiple=True)
def main(seeds: int, only: tuple[str, ...]) -> None:
    for recording, name in itertools.product(RECORDINGS, only or STRATEGIES):
        started = time.process_time()
        found = [replay(recording, STRATEGIES[name], seed) for seed in range(seeds)]
        click.echo(
            f"{recording.stem:10}{name:18}{sum(x <= 1.05 for x in found):3} of {seeds} within 5%, "
            f"{statistics.mean(found) - 1:6.2%} slower on average, "
            f"{(time.process_time() - started) / seeds:5.1f} s for a search"
        )


if __name__ == "__main__":
    main()
