"""How long a CUDA kernel will take, and why, on a GPU you may not own. See docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfmodel.comparing import compare
    from perfmodel.demand import Demand
    from perfmodel.devices import find_device as device
    from perfmodel.devices.device import Device
    from perfmodel.errors import InputError
    from perfmodel.exploration.sensitivities import sensitivity
    from perfmodel.exploration.solving import crossover, solve
    from perfmodel.exploration.sweeping import sweep
    from perfmodel.exporting import write_table
    from perfmodel.family import Family
    from perfmodel.formulas import formula
    from perfmodel.multi_gpu import timeline
    from perfmodel.partitioning import partition
    from perfmodel.prediction import Prediction, predict
    from perfmodel.simulator.simulation import simulate
    from perfmodel.validation.calibration import calibrate
    from perfmodel.validation.fitting import fit
    from perfmodel.validation.measuring import measure
    from perfmodel.validation.scoring import validate

__version__ = "0.1.0"
__all__ = [
    "Demand",
    "Device",
    "Family",
    "InputError",
    "Prediction",
    "calibrate",
    "compare",
    "crossover",
    "device",
    "fit",
    "formula",
    "measure",
    "partition",
    "predict",
    "sensitivity",
    "simulate",
    "solve",
    "sweep",
    "timeline",
    "validate",
    "write_table",
]

# Each is imported when first used: a command then loads only what it needs.
_HOMES = {
    "Demand": "demand",
    "Device": "devices.device",
    "Family": "family",
    "InputError": "errors",
    "Prediction": "prediction",
    "calibrate": "validation.calibration",
    "compare": "comparing",
    "crossover": "exploration.solving",
    "device": "devices:find_device",
    "fit": "validation.fitting",
    "formula": "formulas",
    "measure": "validation.measuring",
    "partition": "partitioning",
    "predict": "prediction",
    "sensitivity": "exploration.sensitivities",
    "simulate": "simulator.simulation",
    "solve": "exploration.solving",
    "sweep": "exploration.sweeping",
    "timeline": "multi_gpu",
    "validate": "validation.scoring",
    "write_table": "exporting",
}


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module("perfmodel.figures")
    if name not in _HOMES:
        raise AttributeError(f"module 'perfmodel' has no attribute {name!r}")
    module, _, own_name = _HOMES[name].partition(":")
    globals()[name] = getattr(import_module(f"perfmodel.{module}"), own_name or name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
