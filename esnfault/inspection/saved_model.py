"""What a saved model knows and how it was made, in words."""

from esnfault.experiment.evaluation import OUTCOMES
from esnfault.models.history import Lesson, in_all
from esnfault.models.model import Model
from esnfault.text import aligned, percent, printable, some

UNRECORDED = "not recorded"


def describe_model(model: Model) -> str:
    first, *updates = model.history
    whole, judge, plan = in_all(model.history), model.judge, model.preprocessing
    facts = [
        ("Model", f"{model.name}, seed {model.seed}"),
        ("Trained on", first["data"] or "arrays"),
        ("Held-out score", _held_out(first)),
        ("Healthy class", "none is named" if judge.healthy is None else judge.healthy),
    ]
    if plan:
        pairs = zip(plan.channels, plan.units, strict=True)
        facts += [
            ("Channels", some((f"{name} ({unit or 'no unit'})" for name, unit in pairs), 32)),
            ("Sample rate", f"{plan.sample_rate:g} Hz" if plan.sample_rate else "not known"),
            ("Reads", plan.describe()),
        ]
    else:
        facts.append(("Reads", f"a table of {model.width} features"))
    facts += [
        ("Machines", some(whole["machine"], 20) or "none is named"),
        ("Conditions", some(whole["condition"], 20) or "none is named"),
        *[("Least confidence", percent(judge.min_confidence))] * (not judge.is_detector),
    ]
    names = [judge.healthy] if judge.is_detector else model.classes
    classes = [_class_row(str(name), whole) for name in names]
    title = "recordings" if first["classes"] or not updates else "recordings in updates"
    history = [printable(f"  {number}. {_update(each)}") for number, each in enumerate(updates, 1)]
    return "\n\n".join(
        [
            aligned(facts),
            aligned([("Class", title, "windows", "r/min"), *classes]),
            "\n".join(["Updates", *history]) if history else "It has not been updated.",
        ]
    )


def _class_row(name: str, whole: Lesson) -> tuple[object, ...]:
    if not (own := whole["classes"].get(name)):
        return name, UNRECORDED, "", ""
    speeds = " to ".join(dict.fromkeys(f"{speed:.0f}" for speed in own["rpm"]))
    return name, own["recordings"], own["windows"], speeds or "not known"


def _held_out(lesson: Lesson) -> str:
    if not (score := lesson.get("held_out")):
        return UNRECORDED
    counts = ", ".join(f"{score['recordings'][outcome]} {outcome}" for outcome in OUTCOMES)
    return f"recordings: {counts}; windows: {percent(score['accuracy'])}. {score['sentence']}"


def _update(lesson: Lesson) -> str:
    counts = some((f"{own['recordings']} {name}" for name, own in lesson["classes"].items()), 20)
    when = f"{lesson['date']}, " if "date" in lesson else ""
    forced = "; forced" * lesson.get("forced", False)
    return f"{when}{lesson['data'] or 'arrays'}: recordings of {counts}{forced}"
