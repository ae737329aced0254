"""Changed dynamics, to which a learned reward can be transferred."""

from collections.abc import Callable

from jaxgac.envs.task import Task


def slippery(make: Callable[[], Task], share: float) -> Task:
    """A contact takes the larger friction of its two geoms, so the body's changes along with the floor's."""
    task = make()
    task.model.geom_friction[:, 0] *= share
    return task


def stiff(make: Callable[[], Task], share: float) -> Task:
    """The models have no dry friction to scale. Each driven joint gets `share` of its motor's full torque."""
    model = (task := make()).model
    model.dof_frictionloss[model.jnt_dofadr[model.actuator_trnid[:, 0]]] = share * model.actuator_gear[:, 0]
    return task
