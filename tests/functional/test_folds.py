import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.functional.folds import ALONE, make_folds


def test_a_class_at_a_condition_is_never_taken_away_whole(device):
    labels = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1], device=device)
    groups = torch.tensor([7, 7, 3, 3, 5, 5, 9, 9], device=device)
    conditions = torch.tensor([0, 0, 0, 0, 0, 0, 1, 1])
    a, b, c, d, *rest = make_folds(groups, labels, conditions, count=4).tolist()
    assert a == b != c == d and min(a, c) >= 0
    assert rest == [ALONE] * 4


def test_a_lone_recording_is_cut_into_consecutive_blocks():
    folds = make_folds(torch.zeros(10).long(), blocks=3)
    assert folds.unique_consecutive(return_counts=True)[1].tolist() == [4, 3, 3]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.integers(2, 5))
def test_groups_stay_whole_and_every_class_stays_outside_every_fold(groups, count):
    groups = torch.tensor(groups)
    labels = groups % 3
    folds = make_folds(groups, labels, count=count)
    assert all(len(folds[groups == group].unique()) == 1 for group in groups)
    for fold in set(folds.tolist()) - {ALONE}:
        assert set(labels[folds != fold].tolist()) == set(labels.tolist())
