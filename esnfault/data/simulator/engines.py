"""The two simulated engines.

What the papers give is marked. The rest are typical values for an engine of that kind.
"""

import math

from esnfault.data.simulator.spec import BAR, MM, Engine, Fault, Mount, OperatingPoint, Valve

BOTH_VALVES = ("intake", "exhaust")


def _truck_point(rpm: float, load: float, cycles: int) -> OperatingPoint:
    share = load / 100
    full_torque = min(1250, 220e3 / (rpm * math.pi / 30))  # Table 2's torque and power
    return OperatingPoint(
        rpm=rpm,
        load=load,
        cycles=cycles,
        torque=share * full_torque,
        # The turbocharger keeps the mixture lean as fuel is added.
        intake_pressure=(1.1 + 1.4 * share) * BAR,
        # With less time to burn the fuel, a controller injects harder and earlier.
        injection_pressure=(1000 + 0.4 * (rpm - 1300) + 300 * share) * BAR,
        injection_angle=-6 - 0.006 * (rpm - 1300),
    )


# The deep ESN paper gives the rate, firing order, sensors, faults (Table 3) and points (Table 4).
SIX_CYLINDER = Engine(
    sample_rate=25_600,
    firing_order=(1, 5, 3, 6, 2, 4),
    bore=108 * MM,  # with this stroke, Table 2's 7.14 L
    stroke=130 * MM,
    compression_ratio=17.5,
    cylinder_pitch=135 * MM,
    crank_inertia=3.0,  # flywheel and dynamometer
    roll_inertia=120.0,  # engine and test bed
    nozzle_area=0.12 * MM**2,  # effective: full-load fuel takes about 25 degrees
    valves=(
        Valve("intake", opens=345, closes=570, clearance=0.30 * MM, mass=0.25),
        Valve("exhaust", opens=130, closes=380, clearance=0.50 * MM, mass=0.22),
    ),
    mounts=(
        *(Mount(f"y{number}", number - 1, vertical=False) for number in range(1, 7)),
        *(Mount(f"z{number}", number - 0.5, vertical=True) for number in range(1, 6)),
    ),
    default_sensor="y3",  # the one that the paper plots
    points=(
        _truck_point(1300, 100, cycles=30),
        _truck_point(1300, 50, cycles=50),
        _truck_point(1600, 100, cycles=50),
        _truck_point(1600, 50, cycles=50),
        _truck_point(2000, 100, cycles=40),
        _truck_point(2000, 50, cycles=50),
    ),
    # The paper names no cylinder. The rail and the controller serve all six; an injector or a
    # valve belongs to one.
    faults=(
        Fault("normal"),
        Fault("low_injection_quantity", cylinders=(3,), fuel_factor=0.75),
        Fault("high_rail_pressure", injection_pressure_change=200 * BAR),
        Fault("low_rail_pressure", injection_pressure_change=-200 * BAR),
        Fault("big_valve_clearance", (3,), valves=BOTH_VALVES, clearance_change=0.05 * MM),
        Fault("small_valve_clearance", (3,), valves=BOTH_VALVES, clearance_change=-0.05 * MM),
        Fault("delayed_injection", injection_angle_change=2),
        Fault("advanced_injection", injection_angle_change=-2),
    ),
)

# The SS-ELM paper gives the rate, speed, load, sensor and the names of the faults, not their size.
THREE_CYLINDER = Engine(
    sample_rate=40_000,
    firing_order=(1, 2, 3),
    bore=100 * MM,
    stroke=120 * MM,
    compression_ratio=17.0,
    cylinder_pitch=130 * MM,
    crank_inertia=1.2,
    roll_inertia=30.0,
    nozzle_area=0.10 * MM**2,
    valves=(
        Valve("intake", opens=340, closes=585, clearance=0.15 * MM, mass=0.18),
        Valve("exhaust", opens=125, closes=385, clearance=0.15 * MM, mass=0.16),
    ),
    mounts=(Mount("z1", 0, vertical=True),),
    default_sensor="z1",
    # No turbocharger, and a mechanical pump: low pressure and early injection.
    points=(
        OperatingPoint(
            rpm=1200,
            load=0,
            cycles=10,  # 330 in all, for the paper's 200 + 125
            torque=0,
            intake_pressure=1.0 * BAR,
            injection_pressure=300 * BAR,
            injection_angle=-18,
        ),
    ),
    faults=(
        Fault("normal"),
        Fault("misfire_cylinder_1", (1,), fuel_factor=0),
        Fault("misfire_cylinder_2", (2,), fuel_factor=0),
        Fault("big_exhaust_clearance", (1,), valves=("exhaust",), clearance_change=0.25 * MM),
        Fault("small_exhaust_clearance", (1,), valves=("exhaust",), clearance_change=-0.1 * MM),
        Fault("big_intake_clearance", (1,), valves=("intake",), clearance_change=0.25 * MM),
        Fault("small_intake_clearance", (1,), valves=("intake",), clearance_change=-0.1 * MM),
        Fault("exhaust_valve_leak", (1,), valves=("exhaust",), leak_area=4 * MM**2),
        Fault("intake_valve_leak", (1,), valves=("intake",), leak_area=4 * MM**2),
        # A leaking line delivers less, and takes longer to reach the nozzle's opening pressure.
        Fault(
            "fuel_leak",
            (1,),
            fuel_factor=0.8,
            injection_angle_change=1,
            injection_pressure_change=-50 * BAR,
        ),
        Fault("misfire_cylinders_1_2", (1, 2), fuel_factor=0),
    ),
)

ENGINES: dict[str, Engine] = {"six_cylinder": SIX_CYLINDER, "three_cylinder": THREE_CYLINDER}
