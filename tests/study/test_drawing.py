"""The graph of a spec."""

import io
from itertools import combinations

import pytest

from crossbayes.drawing import Box, Node, draw_spec, graph, lay_out
from crossbayes.errors import InputError
from crossbayes.language import Model, Normal
from crossbayes.models.bags.spec import bag_spec
from crossbayes.models.bags.study import mixed_spec
from crossbayes.models.bags.study.readings import READINGS


def nested():
    m = Model("nested")
    top = m.sample("top", Normal(loc=0, scale=1))
    with m.plate("school", 8):
        school = m.sample("school_mean", Normal(loc=top, scale=1))
        with m.plate("pupil"):
            m.observe("mark", Normal(loc=school, scale=1))
    return m.build()


def crossed():
    m = Model("crossed")
    plates = {name: m.plate(name, 2) for name in "abc"}
    effects = {}
    for name, plate in plates.items():
        with plate:
            effects[name] = m.sample(f"effect_{name}", Normal(loc=0, scale=1))
    for one, other in combinations(plates, 2):
        with plates[one], plates[other]:
            m.observe(one + other, Normal(loc=effects[one] + effects[other], scale=1))
    return m.build()


def overlap(a, b):
    return a.left < b.right and b.left < a.right and a.bottom < b.top and b.bottom < a.top


def test_the_bag_model_has_the_papers_arrows():
    nodes = {node.name: (node.kind, set(node.parents)) for node in graph(bag_spec(), ["p_hidden"]) if node.parents}
    assert nodes == {
        "alpha": ("latent", {"shape", "rate"}),
        "k": ("latent", {"max_types", "lambda"}),
        "theta": ("latent", {"alpha", "k"}),
        "counts": ("observed", {"theta"}),
        "p_hidden": ("report", {"k", "counts"}),
    }
    with pytest.raises(InputError, match="no report 'k'"):
        graph(bag_spec(), ["k"])


@pytest.mark.parametrize(
    "spec", [bag_spec(), mixed_spec(), nested(), crossed(), *(each.spec for each in READINGS[2:4])]
)
def test_a_plate_holds_its_members_and_nothing_else(spec):
    nodes = graph(spec)
    layout = lay_out(nodes)
    for node in nodes:
        assert {plate for plate, box in layout.plates if overlap(box, layout.nodes[node.name])} == set(node.plates)
    assert not any(overlap(a, b) for a, b in combinations(layout.nodes.values(), 2))
    figure = draw_spec(spec)
    figure.savefig(io.BytesIO(), format="svg")
    assert {node.name for node in nodes} <= {text.get_text() for text in figure.axes[0].texts}


@pytest.mark.parametrize("size", [4, 9])
def test_every_arrow_runs_from_the_parent_to_the_child_in_sparse_and_dense_cycles(size):
    names = [f'<"{number}>' for number in range(size)]
    layout = lay_out([Node(name, "latent", "", (), tuple(other for other in names if other != name)) for name in names])
    assert len(layout.arrows) == size * (size - 1)
    assert not any(overlap(a, b) for a, b in combinations(layout.nodes.values(), 2))
    for ends, points in layout.arrows.items():
        for name, (x, y) in zip(ends, points[[0, -1]], strict=True):
            assert overlap(Box(x - 3, y - 3, x + 3, y + 3), layout.nodes[name])
