"""All that can be decided, or refused, before TensorFlow is imported or a file is written."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from keras_pg.collection.collector import rollout_length
from keras_pg.collection.environments.source import load_source
from keras_pg.collection.environments.task import Task, inspect_task
from keras_pg.errors import UsageError
from keras_pg.policy.blueprint import Blueprint
from keras_pg.settings.config import Config, Settings, names_of, traits_of
from keras_pg.settings.layering import Layer, flag, merge, presets_of, resolve, validate
from keras_pg.settings.references import anchored
from keras_pg.settings.traits import IdleIf, Is
from keras_pg.training import choices, memory
from keras_pg.training.callbacks import find_callbacks
from keras_pg.training.origin import Origin, open_origin
from keras_pg.training.refusals import check_environment, check_settings
from keras_pg.training.report import missing_info

USUAL_EPISODE = 1000  # what memory is planned for, where whole episodes have no time limit


@dataclass(frozen=True)
class Plan:
    config: Settings
    task: Task
    eval_task: Task
    home: Path  # the current folder, from before an environment could change it
    notes: tuple[str, ...] = ()
    preset: bool = False  # whether one was used
    origin: Origin | None = None  # of --start-from

    @property
    def blueprint(self) -> Blueprint:
        config = self.config
        return Blueprint(
            self.task.observations,
            self.task.actions,
            config.hidden_sizes,
            config.critic_hidden_sizes,
            config.activation,
            config.std,
            config.normalise_observations,
            config.algorithm.critics,
            memory_size=0 if config.memory == "none" else config.memory_size,
            normalised_layers=config.normalise_layers,
        )

    @property
    def solved_at(self) -> float | None:
        return threshold_of(self.config, self.eval_task)

    @property
    def planned_length(self) -> int:
        """The rows that each copy adds to a batch."""
        longest = self.task.time_limit or USUAL_EPISODE
        return self.task.agents * rollout_length(self.task, self.config, longest)

    @property
    def runs_that_fit(self) -> int:
        need = memory.needed(self.blueprint, self.config, self.planned_length)
        return int(memory.available() // need)

    def continuing(self, trained: Blueprint, subject: str) -> "Plan":
        task, eval_task = (task.read_as(trained, subject) for task in (self.task, self.eval_task))
        return dataclasses.replace(self, task=task, eval_task=eval_task)

    def starting_from(self, origin: Origin) -> "Plan":
        plan = self.continuing(origin.policy.blueprint, self.task.source.name)
        return dataclasses.replace(plan, origin=origin)


def make_plan(given: Layer, *, resumed: bool = False) -> Plan:
    """The settings of a `resumed` run are complete, and no default or preset adds to them."""
    given, home = validate(given, flag), Path.cwd()
    given |= {name: anchored(given[name]) for name in names_of(Is.REFERENCE) if name in given}
    typed, origin = given, None
    if given.get("start_from") and not resumed:
        origin = open_origin(given["start_from"])
        given = origin.under(given)
    asked = Config(**given)
    find_callbacks(asked)  # so that a wrong name is refused now
    source = load_source(asked)
    several = not (asked.num_envs == 1 and asked.eval_every == 0)
    task = eval_task = inspect_task(source, asked, several=several)
    if asked.eval_env_kwargs:
        eval_task = inspect_task(source.with_kwargs(asked.eval_env_kwargs), asked, several=several)
        eval_task = eval_task.read_as(task, "With --eval-env-kwargs, the environment")
    if not resumed:
        check_environment(task)
        asked = resolve(given, source.stock_id, choices.suited_to(task, given))
    config = choices.complete(asked, task, given)
    notes = () if resumed else _notes(typed, config, task)
    preset = not (resumed or origin) and config.algo in presets_of(source.stock_id)
    plan = Plan(config, task, eval_task, home, notes, preset)
    return _checked(plan.starting_from(origin) if origin else plan)


def varied(plan: Plan, settings: Layer) -> Plan:
    """The same environment under other learning settings."""
    config = Settings(**merge(dict(plan.config), validate(settings)))
    return _checked(dataclasses.replace(plan, config=config, notes=()))


def threshold_of(config: Config, task: Task) -> float | None:
    return task.solved_at if config.solved_at is None else config.solved_at


def _checked(plan: Plan) -> Plan:
    check_settings(plan.config, plan.task)
    if problem := memory.shortage(plan.blueprint, plan.config, plan.planned_length):
        raise UsageError(problem)
    return plan


def _notes(given: Layer, config: Settings, task: Task) -> tuple[str, ...]:
    """What was found out about the environment, and which of the user's settings play no part."""
    name, habits = task.source.name, task.habits
    found: dict[str, object] = {
        f"Copies of {name} cannot share a process ({habits.why_alone}), so each holds one.": (
            habits.why_alone
        ),
        f"Each reset of {name} moves on through its data, so the copies take turns, and evaluation "
        "plays its episodes in sequence.": habits.walks,
        f"Copies of {name} differ, though they are made and seeded alike, so evaluation sees "
        "another world than training. If that is not meant, draw it from a fixed seed.": (
            habits.worlds_differ
        ),
    }
    if absent := [key for key in task.log_info if key not in task.offered_info]:
        found[missing_info(absent, task.offered_info, "in the first steps")] = True
    usual = resolve({"algo": config.algo}, task.source.stock_id, choices.suited_to(task, given))
    idle = [
        f"{flag(name)} has no effect on {config.algo_name} with these settings and spaces."
        for name, trait in traits_of(IdleIf).items()
        if trait.condition(config, task.actions) and name in given
        if given[name] != getattr(usual, name)
    ]
    return (*(note for note, applies in found.items() if applies), *idle)
