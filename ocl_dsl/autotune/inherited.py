"""Results from an earlier version, another driver or a sibling device, made good for this one."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from ocl_dsl import settings
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.measuring import Measurer
from ocl_dsl.autotune.remote import NoWorker
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.space import Values, identity, stored_form
from ocl_dsl.errors import CompilationError, OutOfResources
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit import launch_cache
from tuning_db.records import Label, Predictor, Problem, Winner

_SIZES = re.compile(r"\b\d+(x\d+)*\b")


def predictor_for(device: Device, kernel: str, family: str) -> Predictor | None:
    """The device's own, or else a sibling's. Among equals, the newest."""
    here = keys.device_key(device), keys.toolchain(device)

    def closeness(x: Predictor) -> tuple[bool, ...]:
        is_namesake = keys.has_name_of(x.device, device)
        return x.device == here[0], (x.device, x.toolchain) == here, is_namesake

    found = [
        x
        for x in reversed(keys.database().predictors(kernel=kernel, family=family))
        if keys.has_schedule_of(x.toolchain, device)
        and (x.lineage == keys.lineage(device) or keys.has_name_of(x.device, device))
    ]
    return max(found, key=closeness, default=None)


def winner_for(request: Request, needs_this_space: bool, *, siblings: bool) -> Winner | None:
    """Store and return a winner for the request's problem, if one can be taken over."""
    own, space, is_library = request.problem, request.space, request.tuner.is_library
    for problem, winner in _relatives(request, siblings):
        values = space.adapted(winner.config) if is_library else space.find(winner.config)
        if values is None or (needs_this_space and winner.space != space.digest()):
            continue
        code = _code(request, values)
        is_same = problem.device == own.device and bool(code) and code == winner.code
        # What a user has changed is searched again, as is what was in dispute.
        is_changed = not is_same and problem.source != own.source
        if not is_library and (is_changed or problem.sizes in keys.database().disputes(problem)):
            continue
        if is_same or (code and passes_check(request, values)):
            is_timed = is_same and winner.is_timed
            taken = replace(winner, config=stored_form(values), code=code, is_timed=is_timed)
            keys.database().set_winner(own, taken)
            return taken
    return None


def passes_check(request: Request, values: Values) -> bool:
    """Whether it computes what the default does. The verdict is stored, so this happens once."""
    default, database = request.space.default(), keys.database()
    if identity(values) == identity(default):
        return True
    for trial in database.trials(request.problem):
        if trial.config == stored_form(values):
            return trial.status == "ok"
    if not request.may_run:
        return False
    tracing.require_eager("Checking a configuration")
    for array in request.arguments.pyopencl_arrays:
        array.finish()
    measurer = Measurer(request)
    try:
        if (baseline := measurer.trial(default, math.inf)).status != "ok":
            return False
        trial = measurer.trial(values, math.inf)
    except NoWorker:
        return False
    finally:
        measurer.bench.host.close()
        launch_cache.forget()  # Or the call would stay known as one that cannot be traced.
    for each in (baseline, trial):
        database.add_trial(request.problem, each)
    settings.debug(settings.COMPILES, f"checked {request.problem.kernel} {values}: {trial.status}")
    return trial.status == "ok"


def _relatives(request: Request, siblings: bool) -> Iterator[tuple[Problem, Winner]]:
    """This device's come first, and then the newest."""
    own, device = request.problem, request.device
    found = [
        (problem, winner)
        for problem, winner in reversed(keys.database().winners_elsewhere(own))
        if keys.has_schedule_of(problem.toolchain, device)
        and _is_same_call(request, problem, winner.label)
    ]
    yield from (x for x in found if x[0].device == own.device)
    if siblings and (others := [x for x in found if x[0].device != own.device]):
        kin = {x.device for x in keys.database().predictors(lineage=keys.lineage(device))}
        yield from (
            x for x in others if x[0].device in kin or keys.has_name_of(x[0].device, device)
        )


def _is_same_call(request: Request, problem: Problem, label: Label | None) -> bool:
    """A library kernel's parameters may have changed. Its label then still names the call."""
    own = request.problem
    if problem.variant == own.variant:
        return True
    is_older = (problem.toolchain, problem.source) != (own.toolchain, own.source)
    return bool(is_older and label and request.label and _kind(label) == _kind(request.label))


def _kind(label: Label) -> tuple[str, str]:
    return label.op, _SIZES.sub("", label.shape)


def _code(request: Request, values: Values) -> str:
    try:
        return keys.code_digest(request.compiled(values)[0].compiled.source, request.device)
    except (CompilationError, OutOfResources):
        return ""
