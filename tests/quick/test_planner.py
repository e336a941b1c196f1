"""`runvitals.place()` against an oracle that tries everything."""

import itertools
import math
import random
from fractions import Fraction

import pytest

import runvitals
from runvitals.placement.pipeline import plan_pipeline
from runvitals.placement.plan import Place

from support import GIB


def every_plan(sizes, capacities, tied=0):
    """The indices of the places, and the worst ratio, of each plan that fits."""
    for count in range(1, min(len(sizes), len(capacities)) + 1):
        for cuts in itertools.combinations(range(1, len(sizes)), count - 1):
            held = [sum(sizes[a:b]) for a, b in itertools.pairwise([0, *cuts, len(sizes)])]
            held[-1] += tied * (count > 1)
            for order in itertools.permutations(range(len(capacities)), count):
                if all(h <= capacities[i] for h, i in zip(held, order, strict=True)):
                    yield (
                        order,
                        max(Fraction(h, capacities[i]) for h, i in zip(held, order, strict=True)),
                    )


def worst_ratio(plan, sizes, capacities, tied=0):
    """Once the plan has been found to be sound."""
    shards = plan.shards
    assert [s.start_layer for s in shards] + [len(sizes)] == [0] + [s.end_layer for s in shards]
    assert len({(s.node, s.device) for s in shards}) == len(shards)
    for shard in shards:
        copy = tied * (shard is shards[-1] and len(shards) > 1)
        assert shard.start_layer < shard.end_layer
        assert shard.bytes == sum(sizes[shard.start_layer : shard.end_layer]) + copy
        assert shard.bytes <= capacities[shard.node, shard.device] == shard.capacity_bytes
    return max(Fraction(shard.bytes, shard.capacity_bytes) for shard in shards)


def random_layers(chance, kind, count):
    if kind == "unequal":
        return [chance.randint(0, 30) + (n == 0) for n in range(count)]
    sizes = [chance.randint(1, 12)] * count
    if kind == "heavy ends":
        sizes[0], sizes[-1] = chance.randint(1, 40), chance.randint(1, 40)
    return sizes


@pytest.mark.parametrize("kind", ["equal", "heavy ends", "unequal"])
def test_plans_are_the_oracles(kind):
    chance, refused = random.Random(kind), 0
    for _ in range(400):
        sizes, count = random_layers(chance, kind, chance.randint(1, 8)), chance.randint(1, 4)
        tied = chance.choice([0, chance.randint(0, sizes[0])])
        capacities = [chance.randint(1, 2 * sum(sizes) // count + 8) for _ in range(count)]
        places = [Place(str(n), "cpu", capacity) for n, capacity in enumerate(capacities)]
        plan = plan_pipeline(sizes, places, tied)
        possible = ((len(order), ratio) for order, ratio in every_plan(sizes, capacities, tied))
        best = min(possible, default=None)
        assert (plan.fits, plan.exhaustive) == (best is not None, True), (sizes, capacities, tied)
        if plan.fits:
            known = {(place.node, "cpu"): place.capacity_bytes for place in places}
            assert (len(plan.shards), worst_ratio(plan, sizes, known, tied)) == best
        else:
            refused += 1
            offered = sum(sorted(capacities)[-len(sizes) :])  # each place needs a layer
            if offered < sum(sizes):
                assert 0 <= plan.short_bytes - (sum(sizes) - offered) <= tied
            elif offered >= sum(sizes) + tied:  # then it is the least that one node lacks
                for extra, fits in [(plan.short_bytes, True), (plan.short_bytes - 1, False)]:
                    more = (
                        [each + extra * (n == grown) for n, each in enumerate(capacities)]
                        for grown in range(count)
                    )
                    assert any(any(every_plan(sizes, each, tied)) for each in more) == fits
    assert 50 < refused < 350


@pytest.mark.parametrize("kind", ["equal", "heavy ends", "unequal"])
def test_with_several_gpus_to_a_node_the_fewest_nodes_come_first_and_then_the_fewest_gpus(kind):
    chance = random.Random(kind)
    for _ in range(150):
        sizes = random_layers(chance, kind, chance.randint(2, 6))
        capacities = [chance.randint(1, sum(sizes) * 2 // 3 + 1) for _ in range(5)]
        places = [Place(chance.choice("abc"), f"cuda:{n}", capacities[n]) for n in range(5)]
        orders = (order for order, _ in every_plan(sizes, capacities))
        best = min(
            ((len({places[i].node for i in each}), len(each)) for each in orders), default=(0, 0)
        )
        plan = plan_pipeline(sizes, places)
        assert (len({shard.node for shard in plan.shards}), len(plan.shards)) == best
        if plan.fits:
            worst_ratio(plan, sizes, {(p.node, p.device): p.capacity_bytes for p in places})


def test_a_pipeline_does_not_come_back_to_a_node():
    free = [("a", 22), ("a", 22), ("b", 20), ("b", 21)]
    places = [Place(node, f"cuda:{n}", capacity) for n, (node, capacity) in enumerate(free)]
    nodes = "".join(shard.node for shard in plan_pipeline([5, *[2] * 30, 5], places).shards)
    assert nodes in ("aabb", "bbaa")


@pytest.mark.parametrize("seed", range(10))
def test_a_fit_that_only_one_order_of_twelve_nodes_gives_is_found(seed):
    chance = random.Random(seed)
    shards = [[chance.randint(1, GIB) for _ in range(chance.randint(1, 9))] for _ in range(12)]
    capacities = chance.sample([sum(shard) for shard in shards], 12)
    sizes, nodes = [*itertools.chain(*shards)], {str(n): c for n, c in enumerate(capacities)}
    known = {(name, "cpu"): capacity for name, capacity in nodes.items()}
    assert worst_ratio(runvitals.place(sizes, nodes), sizes, known) == 1


@pytest.mark.parametrize("spare", [0, -1])
def test_equal_layers_are_exact_on_a_thousand_nodes(spare):
    chance = random.Random(1)
    nodes = {str(n): chance.randint(1, 4 * GIB) for n in range(1000)}
    plan = runvitals.place([GIB] * (sum(free // GIB for free in nodes.values()) - spare), nodes)
    assert (plan.fits, plan.exhaustive) == (spare == 0, True)


def test_beyond_twelve_nodes_plans_are_sound_and_a_refusal_admits_its_limit():
    chance = random.Random(2)
    sizes = [chance.randint(10, 20) * 2 for _ in range(128)]
    nodes = {str(n): chance.randint(40, 200) for n in range(300)}
    known = {(name, "cpu"): capacity for name, capacity in nodes.items()}
    assert worst_ratio(runvitals.place(sizes, nodes), sizes, known) <= 1
    plan = runvitals.place([3, 4] * 8, dict.fromkeys("abcdefghijklmn", 5))
    assert (plan.fits, plan.exhaustive, "not exhaustive" in plan.reason) == (False, False, True)


@pytest.mark.parametrize(
    ("free", "layers", "expected"),
    [([40, 7.9, 7.9], 52, [38, 7, 7]), ([20.5, 19.5, 16], 40, [15, 14, 11])],
)
def test_what_exo_refuses(free, layers, expected):
    plan = runvitals.place([GIB] * layers, {str(n): each * GIB for n, each in enumerate(free)})
    assert [shard.end_layer - shard.start_layer for shard in plan.shards] == expected


def test_the_reserve_and_unknown_nodes():
    plan = runvitals.place([4, 4], {"a": 9, "b": None, "c": 2, "d": math.nan, "e": 6.9}, 2)
    assert [(shard.node, shard.capacity_bytes) for shard in plan.shards] == [("a", 7), ("e", 4)]
    assert [(each.node, "unknown" in each.reason) for each in plan.excluded] == [
        ("b", True),
        ("c", False),
        ("d", True),
    ]
    assert (runvitals.place([4], {}).fits, runvitals.place([4], {}).short_bytes) == (False, 4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([], {"a": 1}), "from 1 to 10000 layers"),
        ((itertools.repeat(1), {"a": 1}), "from 1 to 10000 layers"),
        ((52, {"a": 1}), "a list of sizes"),
        (([1, -1], {"a": 1}), "layer 1"),
        (([math.nan], {"a": 1}), "layer 0"),
        (([1], [1]), "a dict"),
        (([1], {"a": "40GiB"}), "node 'a'"),
        (([1], {"a": math.inf}), "node 'a'"),
        (([1], {"a": 1}, -1), "the reserve"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(runvitals.InputError, match=words):
        runvitals.place(*arguments)
