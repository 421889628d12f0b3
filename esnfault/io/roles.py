"""Telling sensors from the other columns of a recording."""

import re
from enum import Enum, auto

import numpy as np

from esnfault.io import units
from esnfault.io.columns import HEAD, OVERLOAD, Column, is_whole
from esnfault.io.names import RATE_NAMES, letters, names_a_sensor, words


class Role(Enum):
    SENSOR = auto()
    TIME = auto()
    FREQUENCY = auto()
    RAMP = auto()  # rises steadily under some other name: a time or an index
    COUNTER = auto()  # rises steadily, and starts again
    TACHO = auto()
    PULSES = auto()  # a tacho by its shape alone
    SPEED = auto()
    NOTE = auto()  # labels, counters, angles, a repeated sample rate


_TIME = re.compile(
    r"(t|(rel|relative|abs|absolute|elapsed)?(time|times|timestamps?)|datetime|zeit|temps|tiempo"
    r"|tempo|время|时间|時間|xvalue)(in)?(s|sec|seconds|ms|us|μs|ns)?"
    r"|seconds(elapsed)?|elapsed|millis|micros|epoch"
)
_NOTE = re.compile(
    r"id|no|nr|counter|(sample|row|cycle|packet|frame|scan|seq)(no|nr|number|index|id|count(er)?)"
    r"|cycle|seq|sequence|date"
    r"|labels?|class|target|fault|condition|(crank)?angle(deg)?"
)
_COUNT = re.compile(  # if it holds whole numbers
    r"index|idx|row|unnamed\d+|indexlevel\d+|level0"
    r"|year|month|day|hours?|minutes?|(milli|micro|nano)?second"
)
_FREQUENCY = re.compile(r"(f|freq|freqs|frequency|frequencies|frequenz|频率)(hz)?|hz|orders?")
_TACHO_WORDS = re.compile(r"tach|tacho\w*|keyphasor|keyphase|crank|tdc|ckp|encoder|pulses?")
_SPEED = re.compile(r"(engine|shaft|motor|rotor|rotation|rotational|crank)?speed|drehzahl|转速")
_SENSED = ("acceleration", "velocity", "displacement", "pressure", "force")


def is_flat(values: np.ndarray) -> bool:
    """Whether it holds one value throughout, blanks aside."""
    return not any(np.fmin.reduce(part) < np.fmax.reduce(part) for part in (values[:64], values))


def _rises(values: np.ndarray) -> bool:
    start = values[:64]
    if values.size < 4 or np.count_nonzero(start[1:] < start[:-1]) > 1:
        return False
    steps = np.diff(values.astype(float))
    if values.size < 32:
        return bool(steps[0] > 0 and np.ptp(steps) < 0.1 * steps[0])
    forward = np.count_nonzero(steps > 0)
    return bool(forward >= 3 and np.count_nonzero(~(steps >= 0)) <= forward // 1000)


def _is_sawtooth(values: np.ndarray) -> bool:
    """Even steps up and a few long ones down, as a counter takes that wraps or starts again."""
    for part in (values[:64], values):
        steps = np.diff(part.astype(float))
        forward, back = steps[steps > 0], steps[steps < 0]
        if forward.size < max(3, 2.5 * back.size):
            return False
        usual = np.median(forward[:: 1 + forward.size // 1001])
        if np.mean(np.abs(forward - usual) <= usual / 2) < 0.9 or np.any(back > -2 * usual):
            return False
    return bool(back.size)


def _is_pulse_train(values: np.ndarray) -> bool:
    """Regular, flat-topped pulses from zero, which no clipped sensor or cylinder pressure gives."""
    low, high = float(values.min()), float(values.max())
    if not abs(low) < 0.15 * high < 0.15 * OVERLOAD:
        return False
    level = (values - low) / (high - low)
    on = level > 0.5
    if np.mean(level[on] > 0.85) < 0.7 or np.mean(level[~on] < 0.15) < 0.7:
        return False
    periods = np.diff(np.flatnonzero(on[1:] & ~on[:-1]))
    is_regular = np.abs(np.diff(periods)) <= periods[1:] / 4 + 1
    return bool(is_regular.size and is_regular.mean() >= 0.75)


def _is_speed_track(values: np.ndarray) -> bool:
    """Far above an audio file's full scale, never below zero, and too smooth for a sound."""
    if not (values[0] >= 0 and values[-1] >= 300 and 0 <= values.min() <= values.max() < 1e5):
        return False
    return bool(values.size > 1 and np.abs(np.diff(values)).mean() < 1e-4 * values.mean())


def names_a_time(name: str) -> bool:
    return bool(_TIME.fullmatch(letters(name)))


def _role_by_name(column: Column, head: np.ndarray, measures: str | None) -> Role | None:
    key = letters(column.name)
    # "t" and "ts" are also temperatures and time series, so they have to behave like a time.
    is_plain = len(key) > 3 or head.size < 4
    if names_a_time(column.name) and (is_plain or _rises(head) or _is_sawtooth(head)):
        return Role.TIME
    if _COUNT.fullmatch(key) and is_whole(head):
        return Role.RAMP if re.match("unnamed|.*second", key) and _rises(head) else Role.NOTE
    if (_FREQUENCY.fullmatch(key) or measures == "frequency") and _rises(head):
        return Role.FREQUENCY
    if _NOTE.fullmatch(key) or measures == "angle":
        return Role.NOTE
    if RATE_NAMES.fullmatch(key) and is_flat(head):
        return Role.NOTE
    if measures == "speed":
        return Role.SPEED
    if names_a_sensor(column.name) and not re.search("tach|keyphas", key):
        return None
    says_rpm = "rpm" in words(column.name) and not re.search(r"\drpm|rpm\d\d", key)
    if says_rpm or _SPEED.fullmatch(key):
        return Role.TACHO if measures == "voltage" or _is_pulse_train(head) else Role.SPEED
    if key in ("trigger", "trig", "cam") or any(map(_TACHO_WORDS.fullmatch, words(column.name))):
        return Role.TACHO
    return None


def role_of(column: Column, is_alone: bool) -> Role:
    """A file's only column is judged by its name alone."""
    head, measures = column.values[:HEAD], units.quantity(column.unit)
    if measures in _SENSED:
        return Role.SENSOR
    if column.name and (role := _role_by_name(column, head, measures)):
        return role
    if is_alone:
        return Role.SENSOR
    if column.is_audio and _is_speed_track(head):
        return Role.SPEED
    if not column.is_audio and _rises(head):
        says_time = measures == "time" or {"time", "timestamp"} & set(words(column.name))
        return Role.TIME if says_time else Role.RAMP
    if not (column.is_audio or names_a_sensor(column.name)) and _is_sawtooth(head):
        return Role.COUNTER
    return Role.PULSES if _is_pulse_train(head) else Role.SENSOR
