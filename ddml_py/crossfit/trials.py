"""Small fits on random data, which compile the kernels that some tasks will need. See `ahead`."""

from collections.abc import Sequence
from functools import partial

from ddml_py.ahead import Trial
from ddml_py.crossfit.calls import Task
from ddml_py.learners.trial import trial_fit

_WITH_KERNELS = ("ddml_py.lasso.", "ddml_py.trees.", "ddml_py.adaptive.")


def trials(tasks: Sequence[Task]) -> list[Trial]:
    """The caller starts on the first learner, so child processes start on the last."""
    if any(task.equation.automatic for task in tasks):
        from ddml_py.adaptive.trials import grow_trees, train_network

        return [grow_trees, train_network]
    found: dict[type, Trial] = {}
    for member in (member for task in tasks for call in task.calls for member in call.members):
        method = member.learner.method
        if type(method).__module__.startswith(_WITH_KERNELS):
            found.setdefault(type(method), partial(trial_fit, method, *member.controls.values.shape))
    return list(found.values())[:0:-1]
