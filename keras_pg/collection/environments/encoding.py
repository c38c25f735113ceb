"""Chooses how an environment's observations are stored: its pictures, its mask and its origin."""

from typing import Any

import numpy as np

from keras_pg.collection.environments.copies import first_observation, require_modern_reset
from keras_pg.collection.environments.source import Source
from keras_pg.errors import UsageError
from keras_pg.policy import masks
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.masks import Mask
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.policy.pictures import picture_of
from keras_pg.policy.spaces import Tree, describe, leaves
from keras_pg.seeding import Stream
from keras_pg.settings.config import Config

FLOAT32_STEP = float(np.finfo(np.float32).eps)


def find_encodings(
    source: Source, env: Any, config: Config
) -> tuple[ObservationEncoding, ActionEncoding]:
    """The origin is the first observation, until `needed_origin` has seen more."""
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise UsageError(f"{source.name} has no {name}. Set self.{name} in its __init__.")
    if "MissionSpace" in repr(env.observation_space):
        raise UsageError(
            f"{source.name} shows its mission as text, which no policy here reads. "
            "Add --wrapper minigrid.wrappers:ImgObsWrapper"
        )
    tree = describe(env.observation_space, "observation")
    actions = ActionEncoding(describe(env.action_space, "action"))
    require_modern_reset(env)
    observation, info = first_observation(env, int(Stream.CONSTRUCTION))
    mask = _mask(env, tree, info, actions) if config.action_mask == "auto" else None
    pictures: dict[int, Any] = {}
    for index, (path, leaf) in enumerate(leaves(tree) if config.images == "auto" else ()):
        if masks.KEY not in path[:1] and (found := picture_of(leaf, f"picture_{len(pictures)}")):
            pictures[index] = found
    origin = ObservationEncoding(tree, pictures, mask).wide_values(observation)
    return ObservationEncoding(tree, pictures, mask, origin), actions


def needed_origin(encoding: ObservationEncoding, offsets: np.ndarray) -> Any:
    """Keeps it for the numbers whose changes float32 would blur, or None if there are none."""
    if encoding.origin is None:
        return None
    origin, spread = encoding.origin[: encoding.reals], np.ptp(offsets, axis=0)
    blurred = (spread < 100 * FLOAT32_STEP * abs(origin)) & ((spread > 0) | (abs(origin) > 2**24))
    return np.where(blurred, origin, 0.0) if blurred.any() else None


def _mask(env: Any, tree: Tree, info: dict[str, Any], actions: ActionEncoding) -> Mask | None:
    offered = {
        "observation": isinstance(tree, dict) and masks.KEY in tree,
        "method": env.has_wrapper_attr("action_masks"),
        "info": info.get(masks.KEY) is not None,
    }
    source: Any = next((name for name, there in offered.items() if there), None)
    return (
        Mask(source, tuple(actions.options.tolist())) if source and actions.categoricals else None
    )
