"""How long a CUDA kernel will take, and why, on a GPU you may not own.

Only the names in `__all__` are public. See docs/api.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfmodel import figures, symbolic
    from perfmodel._comparing import compare
    from perfmodel._demand import Demand
    from perfmodel._devices import find_device as device
    from perfmodel._devices.device import Device
    from perfmodel._errors import InputError
    from perfmodel._exploration.sensitivities import sensitivity
    from perfmodel._exploration.solving import crossover, solve
    from perfmodel._exploration.sweeping import sweep
    from perfmodel._exporting import write_table
    from perfmodel._family import Family
    from perfmodel._formulas import formula
    from perfmodel._multi_gpu import timeline
    from perfmodel._partitioning import partition
    from perfmodel._prediction import Prediction, predict
    from perfmodel._simulator.simulation import simulate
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
    "figures",
    "fit",
    "formula",
    "measure",
    "partition",
    "predict",
    "sensitivity",
    "simulate",
    "solve",
    "sweep",
    "symbolic",
    "timeline",
    "validate",
    "write_table",
]

# Each is imported when first used: a command then loads only what it needs.
_HOMES = {
    "Demand": "_demand",
    "Device": "_devices.device",
    "Family": "_family",
    "InputError": "_errors",
    "Prediction": "_prediction",
    "calibrate": "validation.calibration",
    "compare": "_comparing",
    "crossover": "_exploration.solving",
    "device": "_devices:find_device",
    "fit": "validation.fitting",
    "formula": "_formulas",
    "measure": "validation.measuring",
    "partition": "_partitioning",
    "predict": "_prediction",
    "sensitivity": "_exploration.sensitivities",
    "simulate": "_simulator.simulation",
    "solve": "_exploration.solving",
    "sweep": "_exploration.sweeping",
    "timeline": "_multi_gpu",
    "validate": "validation.scoring",
    "write_table": "_exporting",
}


def __getattr__(name: str) -> Any:
    if name in ("figures", "symbolic"):
        return import_module(f"perfmodel.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'perfmodel' has no attribute {name!r}")
    module, _, own_name = _HOMES[name].partition(":")
    globals()[name] = getattr(import_module(f"perfmodel.{module}"), own_name or name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
