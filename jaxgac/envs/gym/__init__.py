"""Gym's MuJoCo tasks. `-v5` is Gymnasium's; `-v2` has the physics and rules of Gym on mujoco-py."""

import functools

from jaxgac.envs.gym import locomotion, pendulums

_MAKERS = {
    "Ant": locomotion.ant,
    "HalfCheetah": locomotion.half_cheetah,
    "Hopper": locomotion.hopper,
    "InvertedDoublePendulum": pendulums.double,
    "InvertedPendulum": pendulums.single,
    "Swimmer": locomotion.swimmer,
    "Walker2d": locomotion.walker,
}
GYM_TASKS = {
    f"{name}-v{version}": functools.partial(make, old=version == 2)
    for name, make in _MAKERS.items()
    for version in (2, 5)
}
