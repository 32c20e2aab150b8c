"""`state_usage`: how many states a controller visits, and how evenly."""

from bn_controller.common.schema import require_integer
from bn_trainer.api.evaluation import ControllerSource, load_controller_and_task
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.state_usage import StateUsage, measure_state_usage
from bn_trainer.schema.loader import TaskSource
from bn_trainer.schema.robot import require_robot_task
from bn_trainer.tasks.kind import get_training_seed

_MAX_TRIAL_COUNT = 10_000


def state_usage(
    controller: ControllerSource,
    task: TaskSource | None = None,
    *,
    trials: int | None = None,
    seed: int = 0,
) -> StateUsage:
    """Over the training trials of the controller's seed, or over `trials` unseen ones."""
    require_integer("seed", seed)
    controller, task = load_controller_and_task(controller, task)
    task = require_robot_task(task)
    if trials is None:
        trial_batch = task.sample_training_trials(
            RandomStream.SEARCH.create_generator(get_training_seed(controller, seed))
        )
    else:
        require_integer("trials", trials, 1, _MAX_TRIAL_COUNT)
        trial_batch = task.sample_trials(trials, RandomStream.EVALUATION.create_generator(seed, 0))
    return measure_state_usage(task, controller, trial_batch)
