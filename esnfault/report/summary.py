"""A run's result in words."""

import textwrap
from typing import Any

from esnfault.experiment.evaluation import OUTCOMES
from esnfault.text import aligned, duration, percent, printable

MOST_WARNINGS = 8
OVERCONFIDENT = 0.2  # expected calibration error


def headline_figures(result: dict[str, Any]) -> list[tuple[str, str]]:
    counts = result["recordings"]
    total = sum(counts[outcome] for outcome in OUTCOMES)
    figures = [(f"Recordings {outcome}", f"{counts[outcome]} of {total}") for outcome in OUTCOMES]
    figures.append(("Accuracy (windows)", percent(result["accuracy"])))
    if result["healthy"] is not None:
        figures += [
            ("Faults called normal (windows)", percent(result["missed_fault_rate"])),
            ("False alarms (windows)", percent(result["false_alarm_rate"])),
        ]
    if "auroc" in result:
        figures.append(("AUROC", f"{result['auroc']:.3f}"))
    times = [("Fit", result["fit_seconds"]), ("Predict", result["predict_seconds"])]
    return figures + [(name, duration(seconds)) for name, seconds in times]


def remarks(result: dict[str, Any]) -> list[str]:
    warnings = result["warnings"]
    said = [f"Warning: {each}" for each in warnings[:MOST_WARNINGS]]
    if len(warnings) > MOST_WARNINGS:
        said.append(f"result.json lists {len(warnings) - MOST_WARNINGS} more warnings.")
    if result["is_detector"]:
        said.append("The training data is all healthy, so this is a detector: normal or abnormal.")
        if result["split"]["method"] == "condition":
            said.append(
                "To a detector an unseen speed or load is abnormal too: split=time gives its false "
                "alarms at the conditions that it knows."
            )
    if result["healthy"] is None:
        said.append(
            "No class is known to be the healthy one. Set data.healthy to count false alarms, and "
            "so that a recording which is partly healthy gets the fault's name and not unknown."
        )
    if result["calibration"]["expected_error"] > OVERCONFIDENT:
        said.append(
            "On this test set the model's confidence is far from its accuracy. Do not rely on it "
            "at speeds, loads or mountings that it was not trained on."
        )
    if result["search"]:
        chosen = ", ".join(
            f"{name}={value:.4g}" for name, value in result["search"]["chosen"].items()
        )
        said.append(
            f"The search tried {result['search']['evaluations']} candidates and chose {chosen}."
        )
    elif result["config"]["search"]["name"] != "none":
        said.append("This model has nothing to tune, so there was no search.")
    if result["training"].get("still_improving"):
        said.append("The network was still improving when its epochs ran out: raise model.epochs.")
    if result["resumed"]:
        said.append("This run was resumed, and its fit time counts only what was left to do.")
    if result["refit"]:
        said.append("After scoring, the saved model was fitted again with the test data included.")
    return said + result["notes"]


def run_summary(result: dict[str, Any]) -> str:
    recall = [
        (f"  {name}", percent(share), f"of {sum(row)}")
        for name, share, row in zip(
            result["classes"], result["recall"], result["confusion"], strict=True
        )
    ]
    opening = (
        f"{result['model']} on {result['data']}: {result['n_train']} training and "
        f"{result['n_test']} test {result['windows']}. {result['split']['sentence']}"
    )
    opening, *closing = (
        textwrap.fill(printable(each), 100) for each in (opening, *remarks(result))
    )
    figures = aligned(headline_figures(result))
    return "\n".join(
        [opening, "", figures, "Recall of windows by class", aligned(recall), "", *closing]
    )
