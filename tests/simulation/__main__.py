"""Runs the simulation on one seed after another: python -m tests.simulation --events 1000000."""

import argparse
import hashlib
import itertools
import logging
import sys
import time
import traceback

import structlog

from tests.simulation.binding_episode import BindingEpisode
from tests.simulation.episode import Episode, simulate
from tests.simulation.failure_episode import FailureEpisode
from tests.simulation.kinds import kind_for
from tests.simulation.lending_episode import LendingEpisode
from tests.simulation.load_episode import LoadEpisode
from tests.simulation.quiet_episode import QuietEpisode
from tests.simulation.systemd_episode import SystemdEpisode
from topology.cpuset import format_list


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="stop after this many NRI events")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="or after this long")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--steps", type=int, default=250, help="for each seed")
    parser.add_argument("--replay", action="store_true", help="run only that seed, and print every step")
    parser.add_argument("--digests", action="store_true", help="print a hash of each seed's trace")
    parser.add_argument("--plain", dest="kind", action="store_const", const=Episode, help="with no extras")
    parser.add_argument(
        "--quiet-cpus", dest="kind", action="store_const", const=QuietEpisode, help="with quiet CPUs on"
    )
    parser.add_argument(
        "--load", dest="kind", action="store_const", const=LoadEpisode, help="with containers that contend"
    )
    parser.add_argument(
        "--systemd", dest="kind", action="store_const", const=SystemdEpisode, help="with systemd's write-back"
    )
    parser.add_argument(
        "--failures", dest="kind", action="store_const", const=FailureEpisode, help="with failing operations"
    )
    parser.add_argument(
        "--bindings", dest="kind", action="store_const", const=BindingEpisode, help="with room held for pods"
    )
    parser.add_argument(
        "--lending", dest="kind", action="store_const", const=LendingEpisode, help="with CPUs that are lent"
    )
    options = parser.parse_args()
    if options.replay:
        simulate(options.seed, options.steps, show, options.kind or kind_for(options.seed))
        return 0
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    return run_seeds(options)


def run_seeds(options):
    events, failures, deadline = 0, 0, time.monotonic() + options.seconds
    for seed in itertools.count(options.seed):
        try:
            trace = []
            events += simulate(seed, options.steps, trace.append, options.kind or kind_for(seed))
            if options.digests:
                print(f"seed {seed}: {hashlib.sha256(repr(trace).encode()).hexdigest()[:16]}", flush=True)
        except Exception as error:
            failures += 1
            cause = error.__cause__ or error
            place = traceback.extract_tb(cause.__traceback__)[-1]
            print(f"seed {seed}: {cause!r:.600} at {place.filename}:{place.lineno}", flush=True)
        if events >= options.events or time.monotonic() > deadline or failures >= 20:
            break
        if seed % 100 == 99:
            summarize(options.seed, seed, events, failures)
    summarize(options.seed, seed, events, failures)
    return 1 if failures else 0


def summarize(first, last, events, failures):
    print(f"seeds {first} to {last}: {events} events, {failures} failures", flush=True)


def show(item):
    if isinstance(item, dict):
        places = (f"{key}={format_list(at.cpus or 0)}{'!' * bool(at.exclusive)}" for key, at in item.items())
        item = "    plan " + " ".join(places)
    print(item)


if __name__ == "__main__":
    sys.exit(main())
