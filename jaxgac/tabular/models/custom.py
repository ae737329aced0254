"""A user's own `Model`, given directly or as `MODULE:FACTORY`."""

import dataclasses

from jaxgac.errors import InputError
from jaxgac.plugins import resolve
from jaxgac.tables import TableSource, canonical, read_table
from jaxgac.tabular.model import Model
from jaxgac.tabular.models.family import Data, Dynamics, Family
from jaxgac.tabular.panel import locate, read_histories


def call_factory(name: str) -> Model:
    factory = resolve(name, "model")
    model = factory() if callable(factory) else factory
    if not isinstance(model, Model):
        raise InputError(f"{name} must return a jaxgac.tabular.Model, not {type(model).__name__}.")
    return model


def family(model: Model) -> Family:
    model.check_reward()

    def build(dynamics: Dynamics, learned: None = None) -> Model:
        reach = model.reach if dynamics.horizon == model.mdp.horizon else None
        return dataclasses.replace(
            model, mdp=dataclasses.replace(model.mdp, **dynamics._asdict()), reach=reach
        )

    def read(source: TableSource, dynamics: Dynamics) -> Data:
        shown = [name for name in model.states if name != model.hidden]
        table = read_table(
            source, ("person", "period", "choice", *shown), [model.hidden] if model.hidden else []
        )
        histories, built = read_histories(table, "person", "period"), build(dynamics)
        table = histories.table
        variables = {name: table.numbers(name) for name in model.states if canonical(name) in table.columns}
        action = table.choices("choice", [[name] for name in model.actions])
        return Data(built, locate(built, histories, variables, action))

    return Family(Dynamics(float(model.mdp.discount), model.mdp.horizon), build, read)
