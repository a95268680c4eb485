"""The families, launches and devices that one question covers, each with its own space."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perfmodel._devices import DeviceLike, find_device
from perfmodel._errors import InputError
from perfmodel._exploration.simulations import Simulations
from perfmodel._exploration.space import DEVICE_PREFIX, Space
from perfmodel._exploration.subjects import Formulas, Subject
from perfmodel._family import Family
from perfmodel._simulator.launches import is_launch_list
from perfmodel.families import find_model

FamilyLike = Family | str | os.PathLike[str] | Subject


@dataclass(frozen=True)
class Case:
    labels: dict[str, str]  # what tells it from the other cases
    space: Space


def subjects_of(family: FamilyLike, simulations: Simulations | None = None) -> list[Subject]:
    """A family as `predict` takes it; or a launch list, as FILE.json or FILE.json:NAME."""
    if isinstance(family, Subject):
        return [family]
    reference = os.fspath(family) if isinstance(family, os.PathLike) else family
    if isinstance(reference, str) and is_launch_list(reference):
        from perfmodel._exploration.simulated import launches_in

        runner = Simulations() if simulations is None else simulations
        return list(launches_in(reference, runner))
    return [Formulas(find_model(reference))]


def subject_of(family: FamilyLike, simulations: Simulations | None = None) -> Subject:
    first, *others = subjects_of(family, simulations)
    if others:
        raise InputError(f"{family} has several launches; name one, as in {family}:{first.name}")
    return first


def merged(space: Mapping[str, Any] | None, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters may come as a dict, since "device.sm_count" is no keyword."""
    if not isinstance(space, Mapping | None):
        raise InputError(f"give the parameters by name, as keywords or a dict, not {space!r:.60}")
    for name in (space or {}).keys() & parameters.keys():
        raise InputError(f"{name} is given twice")
    return {**(space or {}), **parameters}


def share_out(given: Mapping[str, Any], subjects: Sequence[Subject]) -> list[dict[str, Any]]:
    """Each subject takes those of the parameters that it has. All take one that none has."""
    known = {name for subject in subjects for name in subject.parameters}
    return [
        {
            name: values
            for name, values in given.items()
            if name in subject.parameters or name.startswith(DEVICE_PREFIX) or name not in known
        }
        for subject in subjects
    ]


def cases_of(
    families: FamilyLike | Sequence[FamilyLike],
    devices: DeviceLike | Sequence[DeviceLike],
    given: Mapping[str, Any],
    simulations: Simulations,
) -> list[Case]:
    subjects = [
        subject for family in _several(families) for subject in subjects_of(family, simulations)
    ]
    found = list(map(find_device, _several(devices)))
    if not subjects or not found:
        raise InputError("name at least one family and one device")
    names = [device.name for device in found]
    names = [f"{x} ({i + 1})" if names.count(x) > 1 else x for i, x in enumerate(names)]
    cases, title = [], "name" if any(subject.slow for subject in subjects) else "family"
    for subject, own in zip(subjects, share_out(given, subjects), strict=True):
        for device, name in zip(found, names, strict=True):
            labels = {title: subject.name} if subjects[1:] else {}
            labels |= {"device": name} if found[1:] else {}
            cases.append(Case(labels, Space(subject, device, own)))
    return cases


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
