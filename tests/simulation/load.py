"""A kernel whose containers use CPU and wait for each other. Their load is noisy, and can shift."""

import asyncio
import random
from collections import Counter

from tests.simulation.kernel import Kernel
from tests.support.cpu_sharing import share_cpus

NOISE = 0.25
"""The load strays this far from its level, either way."""
NOISE_SECONDS = 5
_COUNTERS = {"cpu.stat": "usage_usec {use}", "cpu.pressure": "full avg10=0.00 total={wait}"}


class LoadedKernel(Kernel):
    def __init__(self, machine, seed, mean_load):
        super().__init__(machine)
        self.mean_load = mean_load
        self.levels = {}
        """Each container's load in CPUs, without the noise."""
        self.used, self.waited = Counter(), Counter()
        """In seconds, by container."""
        self._random = random.Random(seed)
        self._seed, self._at = seed, 0.0

    def directory(self, parts):
        return _CountingDirectory(self, parts, super().directory(parts))

    def shift(self, parts):
        """Most containers need little, and a few need much."""
        self.advance()
        self.levels[parts] = self._random.expovariate(1 / self.mean_load)

    def advance(self):
        """Count the time since the last call, on the cpusets as they are."""
        now = asyncio.get_running_loop().time()
        seconds, self._at = now - self._at, now
        if not seconds:
            return
        # The noise follows from the time alone, so two runs of a seed see the same whatever the agent does.
        noise = random.Random(f"{self._seed} {now // NOISE_SECONDS}")
        wanted = {
            parts: (self.cpus(parts), level * noise.uniform(1 - NOISE, 1 + NOISE))
            for parts, level in self.levels.items()
            if parts in self.cgroups
        }
        for parts, (use, wait) in share_cpus(wanted).items():
            self.used[parts] += use * seconds
            self.waited[parts] += wait * seconds


class _CountingDirectory:
    def __init__(self, kernel, parts, plain):
        self._kernel, self._parts, self._plain = kernel, parts, plain

    def read(self, name):
        kernel, parts = self._kernel, self._parts
        if name not in _COUNTERS or parts not in kernel.levels or parts not in kernel.cgroups:
            return self._plain.read(name)
        kernel.advance()
        return _COUNTERS[name].format(
            use=round(kernel.used[parts] * 1e6), wait=round(kernel.waited[parts] * 1e6)
        )

    def write(self, name, value):
        if name == "cpuset.cpus":
            self._kernel.advance()
        self._plain.write(name, value)
