import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault import EsnfaultError
from esnfault.data.dataset import Dataset
from esnfault.data.settings import SplitSettings
from esnfault.data.splits import make_split
from esnfault.nn.context import Context

CLASSES = list("abcdef")


def layout(recordings, windows=6, groups=None):
    """From a (label, condition) pair for each recording."""
    labels, conditions = map(np.array, zip(*recordings, strict=True))
    context = Context.of(len(labels), condition=conditions, group=groups)
    data = Dataset(torch.zeros(len(labels), 1), context, labels, CLASSES)
    return data[np.repeat(np.arange(len(labels)), windows)]


def knowing(data, **known):
    return replace(data, context=replace(data.context, **known))


def grid(classes, conditions, repeats):
    return [*itertools.product(range(classes), conditions)] * repeats


def split(data, **settings):
    return make_split(data, SplitSettings(**settings))


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(["", "1", "2"]), st.integers(0, 30)),
        min_size=2,
        max_size=25,
    ),
    st.integers(0, 5),
)
def test_auto_never_parts_a_group_unless_a_class_has_one_recording(recordings, seed):
    data = layout([each[:2] for each in recordings], groups=[each[2] for each in recordings])
    try:
        found = split(data, seed=seed)
    except EsnfaultError as error:
        assert "too few recordings" in str(error)
        return
    sides = found.train, found.val, found.test
    assert sorted(np.concatenate(sides)) == list(range(len(data)))
    assert set(data.labels[found.train]) == set(data.labels)
    labels = [each[0] for each in recordings]
    several = found.test[[labels.count(label) > 1 for label in data.labels[found.test]]]
    assert set(data.context.group[several]).isdisjoint(data.context.group[found.training_side])


def test_auto_holds_out_a_recording_of_each_class_and_condition():
    data = layout(grid(3, ["1300", "1600"], 3))
    found = split(data)
    assert found.method == "recording" and "does not show" in found.sentence
    held = data[found.test]
    assert (
        len(set(zip(held.labels, held.context.condition, strict=True)))
        == len(set(held.context.original))
        == 6
    )
    assert set(data.context.original[found.val]).isdisjoint(data.context.original[found.train])
    assert set(data.labels[found.val]) == {0, 1, 2}


def test_auto_holds_out_the_middle_condition_when_each_has_one_recording():
    data = layout(grid(3, ["1200", "600", "900"], 1))
    found = split(data)
    assert set(data.context.condition[found.test]) == {"900"} and "900" in found.sentence
    assert len(set(data.context.condition[found.val])) == 1
    assert set(data.context.condition[found.val]).isdisjoint(data.context.condition[found.train])


def test_auto_holds_out_a_condition_that_has_every_class():
    data = layout([*grid(2, ["0", "1", "2", "3"], 1), (2, "0"), (2, "3")])
    assert set(data.labels[split(data).test]) == {0, 1, 2}


def test_auto_keeps_a_group_that_spans_conditions_whole():
    data = layout(grid(2, ["1", "2", "3", "4"], 1), groups=[0, 0, 1, 1, 2, 2, 3, 3])
    assert split(data).method == "recording"
    with pytest.raises(EsnfaultError, match="both sides"):
        split(data, condition=1)


def test_only_a_class_with_one_recording_is_split_by_time():
    data = layout([(0, ""), (0, ""), (0, ""), (1, "")])
    found = split(data)
    assert found.test[data.labels[found.test] == 1].tolist() == [22, 23]
    assert (data.labels[found.test] == 0).sum() == 6
    assert "single recording, b" in found.sentence


def test_time_holds_out_the_last_third_and_validates_on_what_comes_before():
    found = split(layout(grid(2, [""], 1), windows=15), name="time")
    assert found.test.tolist() == [*range(10, 15), *range(25, 30)]
    assert found.val.tolist() == [8, 9, 23, 24]


def test_random_is_stratified_seeded_and_called_leaky():
    data = layout(grid(2, [""], 2), windows=15)
    found = split(data, name="random")
    assert np.bincount(data.labels[found.test]).tolist() == [10, 10]
    assert "leaky" in found.sentence
    assert split(data, name="random").content_hash() == found.content_hash()
    assert split(data, name="random", seed=1).content_hash() != found.content_hash()


def test_a_split_column_is_followed():
    sides = np.repeat(["train", "train", "val", "val", "test", "test"], 6)
    found = split(knowing(layout(grid(2, [""], 3)), side=sides))
    assert [set(sides[part]) for part in (found.train, found.val, found.test)] == [
        {"train"},
        {"val"},
        {"test"},
    ]


@pytest.mark.parametrize("method", ["recording", "column"])
def test_the_sentence_says_when_a_whole_machine_was_held_out(method):
    machines = np.repeat(["car1", "car2", "car3"], 12)
    sides = np.where(machines == "car2", "test", "train")
    data = knowing(
        layout(grid(2, [""], 3), groups=[0, 0, 1, 1, 2, 2]), machine=machines, side=sides
    )
    found = split(data, name=method)
    assert f"whole group {machines[found.test[0]]} was held out" in found.sentence


def test_a_speed_or_load_can_be_named():
    data = layout(grid(2, ["a", "b", "c"], 1))
    data = knowing(
        data,
        nominal_rpm=np.tile(np.repeat([1297.0, 1603, 1598], 6), 2),
        load=np.tile(np.repeat(["50", "50", "100"], 6), 2),
    )
    assert set(data.context.condition[split(data, rpm=1600).test]) == {"b", "c"}
    assert set(data.context.condition[split(data, load=50.0).test]) == {"a", "b"}
    assert set(data.context.condition[split(data, condition="B").test]) == {"b"}
    with pytest.raises(EsnfaultError, match="matches no recording; the data has a, b, c"):
        split(data, condition="d")


def test_a_class_left_without_training_data_is_an_error():
    with pytest.raises(EsnfaultError, match="no training data for c"):
        split(layout([*grid(2, ["1", "2"], 1), (2, "2")]), condition=2)


def test_a_smaller_training_set_keeps_the_test_set_and_every_class():
    data = layout(grid(3, [""], 6), windows=20)
    whole, small = split(data), split(data, train_share=0.1)
    assert small.test.tolist() == whole.test.tolist()
    assert set(small.train) < set(whole.train)
    assert np.bincount(data.labels[small.train]).tolist() == [6, 6, 6]
