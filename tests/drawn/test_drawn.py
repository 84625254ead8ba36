"""A slice of the suite in which features meet. `python -m benchmarks.drawn` is its long run."""

import dataclasses
import functools

import pytest
from drawn.claims import VERBS, put
from drawn.libraries import FIRST_SEED
from drawn.worlds import World

SEEDS = [*range(12), *range(FIRST_SEED, FIRST_SEED + 4)]
QUICK = (0, 2, 3, 4)
drawn = functools.cache(World.drawn)


@pytest.mark.quick(*map(str, QUICK))
@pytest.mark.parametrize("seed", SEEDS)
def test_every_claim_agrees_with_enumeration_and_none_is_needlessly_open(seed):
    needless = {name: put(name, drawn(seed))["needless"] for name in VERBS}
    assert needless == dict.fromkeys(VERBS, 0), drawn(seed)


@pytest.mark.quick("plans")
@pytest.mark.parametrize("name", ["probe", "rules_on_all_inputs", "compare", "plans", "reasons"])
def test_the_suite_notices_claims_about_another_model(name):
    with pytest.raises(AssertionError):
        for world in map(drawn, SEEDS):
            mixed_up = dataclasses.replace(world.asked, model=world.other.model)
            put(name, dataclasses.replace(world, asked=mixed_up))
