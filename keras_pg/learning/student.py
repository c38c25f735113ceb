"""An agent with all that its learning accumulates: optimisers and running statistics."""

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.agent import Agent
from keras_pg.learning.descent import Descent, as_vector
from keras_pg.learning.moments import Moments
from keras_pg.learning.normaliser import Normaliser
from keras_pg.learning.soap import Soap
from keras_pg.policy.inference import Arrays
from keras_pg.settings.schedule import Dials

STEPS_BETWEEN_ALIGNMENTS = 20


class Student:
    def __init__(self, agent: Agent) -> None:
        self.agent, self.normaliser, settings = agent, Normaliser(agent.blueprint), agent.settings
        with tf.device(agent.device):
            self.weight_moments = Moments("weight_moments")
            self.policy = Descent("policy", agent.trainable("policy"), settings)
            # All critics share one, so this has one entry or none.
            self.critics = (
                [Descent("critic", agent.trainable(*agent.scales), settings)]
                if agent.scales
                else []
            )
        self.descents = [self.policy, *self.critics]
        owners = self.weight_moments, *(descent.optimizer for descent in self.descents)
        self.variables: dict[str, keras.Variable] = agent.variables | {
            variable.path: variable for owner in owners for variable in owner.variables
        }
        self._soaps = [d.optimizer for d in self.descents if isinstance(d.optimizer, Soap)]

        @tf.function(autograph=False)
        def realign() -> None:
            for soap in self._soaps:
                soap.realign()

        self._realign = agent.traced(realign, "realign", self.all_variables())
        self._alignments = 0

    def all_variables(self) -> list[tf.Variable]:
        scratch = [move for descent in self.descents for move in descent.moves]
        return [variable.value for variable in (*self.variables.values(), *scratch)]

    def realign_if_due(self) -> None:
        aligned, self._alignments = self._alignments, self._alignments_due()
        if self._alignments > aligned:
            self._realign()

    def state(self) -> Arrays:
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        return arrays | {name: array.copy() for name, array in self.normaliser.state.items()}

    def restore(self, state: Arrays) -> None:
        for name, variable in self.variables.items():
            variable.assign(state[name])
        self.normaliser.state = {name: state[name].copy() for name in self.normaliser.state}
        self._alignments = self._alignments_due()

    def set_rates(self, dials: Dials) -> None:
        self.policy.optimizer.learning_rate.assign(dials.learning_rate)
        for descent in self.critics:
            descent.optimizer.learning_rate.assign(dials.critic_learning_rate)

    def weights_are_finite(self) -> Tensor:
        weights = [v for v in self.agent.variables.values() if v.dtype == "float32"]
        return tf.cast(tf.reduce_all(tf.math.is_finite(as_vector(weights))), tf.float32)

    def _alignments_due(self) -> int:
        """Since the run began. Counted in gradient steps, so that a resumed run does the same."""
        steps = (int(soap.iterations.numpy()) for soap in self._soaps)
        return max(steps, default=0) // STEPS_BETWEEN_ALIGNMENTS
