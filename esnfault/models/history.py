"""A model's record of what it has learnt from: one entry for its fit, and one for each update."""

from collections import Counter
from typing import Any

import numpy as np

from esnfault.data.dataset import Dataset
from esnfault.nn.context import positions_of

Lesson = dict[str, Any]
# Thousands of single-item updates must not make a model large.
MOST_LESSONS = 100
COUNTED = ("recordings", "windows")
NAMED = ("machine", "condition")


def lesson_of(data: Dataset[Any]) -> Lesson:
    """What `data` holds, as JSON values."""
    context, classes = data.context, {}
    for members in positions_of(data.labels):
        speeds = context.rpm[members][~np.isnan(context.rpm[members])]
        classes[str(data.classes[data.labels[members[0]]])] = {
            "recordings": len(np.unique(context.recording[members])),
            "windows": len(members),
            "rpm": [float(speeds.min()), float(speeds.max())] if len(speeds) else [],
        }
    names = {name: sorted(set(getattr(context, name).tolist()) - {""}) for name in NAMED}
    return {"data": data.name, "classes": classes, **names}


def with_lesson(history: list[Lesson], data: Dataset[Any]) -> list[Lesson]:
    """`history` and then `data`. Past the limit, the earliest updates are told as one."""
    first, *updates = *history, lesson_of(data)
    if len(updates) > MOST_LESSONS:
        updates[:2] = [in_all(updates[:2]) | {"data": "earlier updates"}]
    return [first, *updates]


def in_all(lessons: list[Lesson]) -> Lesson:
    """The sum of several lessons."""
    counts: dict[str, Counter[str]] = {}
    speeds: dict[str, list[float]] = {}
    for lesson in lessons:
        for name, own in lesson["classes"].items():
            counts.setdefault(name, Counter()).update({key: own[key] for key in COUNTED})
            speeds.setdefault(name, []).extend(own["rpm"])
    ranges = {name: each and [min(each), max(each)] for name, each in speeds.items()}
    return {
        "classes": {name: {**counts[name], "rpm": ranges[name]} for name in counts},
        **{key: sorted({name for lesson in lessons for name in lesson[key]}) for key in NAMED},
    }
