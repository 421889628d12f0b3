import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esnfault import EsnfaultError
from esnfault.data.dataset import Origins
from esnfault.data.settings import SplitSettings
from esnfault.data.splits import make_split

CLASSES = list("abcdef")


def layout(recordings, windows=6, groups=None):
    """From a (label, condition) pair for each recording."""
    labels, conditions = map(np.array, zip(*recordings, strict=True))
    origins = Origins.of_items(labels, conditions=conditions)
    if groups is not None:
        origins = replace(origins, group=np.array(groups))
    return origins[np.repeat(np.arange(len(labels)), windows)]


def grid(classes, conditions, repeats):
    return [*itertools.product(range(classes), conditions)] * repeats


def split(origins, **settings):
    return make_split(origins, CLASSES, SplitSettings(**settings))


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(["", "1", "2"]), st.integers(0, 30)),
        min_size=2,
        max_size=25,
    ),
    st.integers(0, 5),
)
def test_auto_never_parts_a_group_unless_a_class_has_one_recording(recordings, seed):
    origins = layout([each[:2] for each in recordings], groups=[each[2] for each in recordings])
    try:
        found = split(origins, seed=seed)
    except EsnfaultError as error:
        assert "too few recordings" in str(error)
        return
    sides = found.train, found.val, found.test
    assert sorted(np.concatenate(sides)) == list(range(len(origins)))
    assert set(origins.label[found.train]) == set(origins.label)
    labels = [each[0] for each in recordings]
    several = found.test[[labels.count(label) > 1 for label in origins.label[found.test]]]
    assert set(origins.group[several]).isdisjoint(origins.group[found.training_side])


def test_auto_holds_out_a_recording_of_each_class_and_condition():
    origins = layout(grid(3, ["1300", "1600"], 3))
    found = split(origins)
    assert found.method == "recording" and "does not show" in found.sentence
    held = origins[found.test]
    assert len(set(zip(held.label, held.condition, strict=True))) == len(set(held.recording)) == 6
    assert set(origins.recording[found.val]).isdisjoint(origins.recording[found.train])
    assert set(origins.label[found.val]) == {0, 1, 2}


def test_auto_holds_out_the_middle_condition_when_each_has_one_recording():
    origins = layout(grid(3, ["1200", "600", "900"], 1))
    found = split(origins)
    assert set(origins.condition[found.test]) == {"900"} and "900" in found.sentence
    assert len(set(origins.condition[found.val])) == 1
    assert set(origins.condition[found.val]).isdisjoint(origins.condition[found.train])


def test_auto_holds_out_a_condition_that_has_every_class():
    origins = layout([*grid(2, ["0", "1", "2", "3"], 1), (2, "0"), (2, "3")])
    assert set(origins.label[split(origins).test]) == {0, 1, 2}


def test_auto_keeps_a_group_that_spans_conditions_whole():
    origins = layout(grid(2, ["1", "2", "3", "4"], 1), groups=[0, 0, 1, 1, 2, 2, 3, 3])
    assert split(origins).method == "recording"
    with pytest.raises(EsnfaultError, match="both sides"):
        split(origins, condition=1)


def test_only_a_class_with_one_recording_is_split_by_time():
    origins = layout([(0, ""), (0, ""), (0, ""), (1, "")])
    found = split(origins)
    assert found.test[origins.label[found.test] == 1].tolist() == [22, 23]
    assert (origins.label[found.test] == 0).sum() == 6
    assert "single recording, b" in found.sentence


def test_time_holds_out_the_last_third_and_validates_on_what_comes_before():
    found = split(layout(grid(2, [""], 1), windows=15), name="time")
    assert found.test.tolist() == [*range(10, 15), *range(25, 30)]
    assert found.val.tolist() == [8, 9, 23, 24]


def test_random_is_stratified_seeded_and_called_leaky():
    origins = layout(grid(2, [""], 2), windows=15)
    found = split(origins, name="random")
    assert np.bincount(origins.label[found.test]).tolist() == [10, 10]
    assert "leaky" in found.sentence
    assert split(origins, name="random").content_hash() == found.content_hash()
    assert split(origins, name="random", seed=1).content_hash() != found.content_hash()


def test_a_split_column_is_followed():
    sides = np.repeat(["train", "train", "val", "val", "test", "test"], 6)
    found = split(replace(layout(grid(2, [""], 3)), side=sides))
    assert [set(sides[part]) for part in (found.train, found.val, found.test)] == [
        {"train"},
        {"val"},
        {"test"},
    ]


def test_a_speed_or_load_can_be_named():
    origins = layout(grid(2, ["a", "b", "c"], 1))
    origins = replace(
        origins,
        rpm=np.tile(np.repeat([1297.0, 1603, 1598], 6), 2),
        load=np.tile(np.repeat(["50", "50", "100"], 6), 2),
    )
    assert set(origins.condition[split(origins, rpm=1600).test]) == {"b", "c"}
    assert set(origins.condition[split(origins, load=50.0).test]) == {"a", "b"}
    assert set(origins.condition[split(origins, condition="B").test]) == {"b"}
    with pytest.raises(EsnfaultError, match="matches no recording; the data has a, b, c"):
        split(origins, condition="d")


def test_a_class_left_without_training_data_is_an_error():
    with pytest.raises(EsnfaultError, match="no training data for c"):
        split(layout([*grid(2, ["1", "2"], 1), (2, "2")]), condition=2)


def test_a_smaller_training_set_keeps_the_test_set_and_every_class():
    origins = layout(grid(3, [""], 6), windows=20)
    whole, small = split(origins), split(origins, train_share=0.1)
    assert small.test.tolist() == whole.test.tolist()
    assert set(small.train) < set(whole.train)
    assert np.bincount(origins.label[small.train]).tolist() == [6, 6, 6]
