"""A failure, a lost reply or a kill at every write of `up` and of `down` in turn.

Parallel steps reach the cloud in no fixed order, so a rehearsal names the writes, and each trial
waits for one of those names. The full sweep is marked slow; the usual run takes a fixed stride.
"""

import itertools
import re
from collections import Counter

import pytest

from .driver import LAYOUTS, census, inventory
from .standin import Mishap

MISHAPS = [Mishap.DENIED, Mishap.UNAVAILABLE, Mishap.LOST, Mishap.KILLED]
STRIDE = 16
SHARDS = 4  # lets parallel workers share a full sweep
REHEARSALS = {}  # by provider and layout


def steady(name):
    """Without the digests and ids, which differ from run to run."""
    return re.sub(r"\b[0-9a-f]{6,}\b", "*", name)


def steady_census(cloud):
    return Counter((kind, steady(name)) for kind, name in census(cloud).elements())


def accepted_writes(cloud, since):
    """Each as (name, n): the nth write of that name."""
    calls = [call for call in cloud.log[since:] if call.write and call.status < 400]
    counts = Counter(steady(call.write) for call in calls)
    return [(name, n) for name, count in sorted(counts.items()) for n in range(1, count + 1)]


class Rehearsal:
    """What one undisturbed life cycle does."""

    def __init__(self, operator):
        cloud = operator.cloud
        operator.up()
        self.up, self.built, mark = accepted_writes(cloud, 0), steady_census(cloud), len(cloud.log)
        operator.down()
        self.down = accepted_writes(cloud, mark)


class Sweep:
    def __init__(self, provider, layout, new_cloud, new_operator):
        self._begin = lambda: new_operator(new_cloud(provider)).edit(LAYOUTS[layout])
        if (provider, layout) not in REHEARSALS:
            REHEARSALS[provider, layout] = Rehearsal(self._begin())
        self._expected = REHEARSALS[provider, layout]

    def trials(self):
        """Every (story, write, mishap, whether state is lost before the last `down`)."""
        found = []
        for story, writes, mishaps in [
            (self._up_is_resumed, self._expected.up, MISHAPS),
            (self._up_is_abandoned, self._expected.up, [Mishap.DENIED, Mishap.KILLED]),
            (self._down_is_resumed, self._expected.down, MISHAPS),
        ]:
            assert len(writes) > 15, "the stand-in does not name its writes"
            for turn, mishap in enumerate(mishaps):
                found += [(story, w, mishap, (at + turn) % 2 == 1) for at, w in enumerate(writes)]
        return found

    def run(self, trials):
        failures = []
        for story, write, mishap, stateless in trials:
            operator = self._begin()
            start = inventory(operator.cloud)
            try:
                story(operator, write, mishap)
                if stateless:
                    operator.lose_state()
                operator.down()
                assert inventory(operator.cloud) == start, operator.said
            except AssertionError as error:
                failures.append(f"{story.__name__} {write} {mishap.name} {stateless=}: {error}")
            operator.cloud.violations.clear()  # they are among the failures
            operator.cloud.log.clear()
        print(f"{len(trials)} trials")
        assert not failures, f"{len(failures)} of {len(trials)} trials:\n\n" + "\n\n".join(failures)

    def _up_is_resumed(self, operator, write, mishap):
        if not _disturb(operator, operator.up, write, mishap):
            operator.up()
        assert steady_census(operator.cloud) == self._expected.built
        assert operator.pending() == {}

    def _up_is_abandoned(self, operator, write, mishap):
        _disturb(operator, operator.up, write, mishap)

    def _down_is_resumed(self, operator, write, mishap):
        start = inventory(operator.cloud)
        operator.up()
        if _disturb(operator, operator.down, write, mishap):
            assert inventory(operator.cloud) == start, "down claimed success"


def _disturb(operator, command, write, mishap):
    """Run the command into the mishap, and say whether it succeeded regardless."""
    name, nth = write
    seen = itertools.count(1)
    fault = operator.cloud.inject(
        lambda candidate: steady(candidate) == name and next(seen) >= nth,
        mishap,
        action=operator.kill if mishap == Mishap.KILLED else None,
    )
    done = command(status=None)
    operator.cloud.heal()
    assert fault.hit, f"the write never came\n{done.stderr}"
    expected = {Mishap.DENIED: (0, 1), Mishap.KILLED: (-9,)}.get(mishap, (0,))
    assert done.returncode in expected, f"exit status {done.returncode}\n{done.stderr}"
    return done.returncode == 0


@pytest.mark.parametrize("mishap", MISHAPS, ids=lambda mishap: mishap.value)
@pytest.mark.parametrize("layout", ["smallest", "replicated"])
def test_some_writes(cloud, layout, mishap, new_cloud, new_operator):
    sweep = Sweep(cloud.name, layout, new_cloud, new_operator)
    trials = [trial for trial in sweep.trials() if trial[2] == mishap]
    stride = STRIDE if layout == "smallest" else 4 * STRIDE + 1
    sweep.run(trials[MISHAPS.index(mishap) * stride // len(MISHAPS) :: stride])


@pytest.mark.slow
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("layout", ["smallest", "replicated"])
def test_every_write(cloud, layout, shard, new_cloud, new_operator):
    sweep = Sweep(cloud.name, layout, new_cloud, new_operator)
    sweep.run(sweep.trials()[shard::SHARDS])
