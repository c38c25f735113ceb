"""Chooses how an environment's observations are stored: its pictures, its mask and its origin."""

from typing import Any

import numpy as np

from keras_pg.collection.environments.batch import Glimpse
from keras_pg.errors import UsageError
from keras_pg.policy import masks
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.masks import Mask
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.policy.pictures import picture_of
from keras_pg.policy.spaces import Tree, describe, leaves
from keras_pg.settings.config import Config

FLOAT32_STEP = float(np.finfo(np.float32).eps)


def find_encodings(
    name: str, seen: Glimpse, config: Config
) -> tuple[ObservationEncoding, ActionEncoding]:
    """The origin is the first observation, until `needed_origin` has seen more."""
    for space in ("observation_space", "action_space"):
        if getattr(seen, space) is None:
            raise UsageError(
                f"{name} has no {space}. Set self.{space} in its __init__, or in a VectorEnv's, "
                f"self.single_{space}."
            )
    if "MissionSpace" in repr(seen.observation_space):
        raise UsageError(
            f"{name} shows its mission as text, which no policy here reads. "
            "Add --wrapper minigrid.wrappers:OneHotPartialObsWrapper "
            "--wrapper minigrid.wrappers:ImgObsWrapper"
        )
    tree = describe(seen.observation_space, "observation")
    actions = ActionEncoding(describe(seen.action_space, "action"))
    mask = _mask(seen, tree, actions) if config.action_mask == "auto" else None
    pictures: dict[int, Any] = {}
    for index, (path, leaf) in enumerate(leaves(tree) if config.images == "auto" else ()):
        if masks.KEY not in path[:1] and (found := picture_of(leaf, f"picture_{len(pictures)}")):
            pictures[index] = found
    origin = ObservationEncoding(tree, pictures, mask).wide_values(seen.observation)
    return ObservationEncoding(tree, pictures, mask, origin), actions


def needed_origin(encoding: ObservationEncoding, offsets: np.ndarray) -> Any:
    """Keeps it for the numbers whose changes float32 would blur, or None if there are none."""
    if encoding.origin is None:
        return None
    origin, spread = encoding.origin[: encoding.reals], np.ptp(offsets, axis=0)
    blurred = (spread < 100 * FLOAT32_STEP * abs(origin)) & ((spread > 0) | (abs(origin) > 2**24))
    return np.where(blurred, origin, 0.0) if blurred.any() else None


def _mask(seen: Glimpse, tree: Tree, actions: ActionEncoding) -> Mask | None:
    offered = {
        "observation": isinstance(tree, dict) and masks.KEY in tree,
        "method": seen.has_mask_method,
        "info": seen.info.get(masks.KEY) is not None,
    }
    source: Any = next((name for name, there in offered.items() if there), None)
    return (
        Mask(source, tuple(actions.options.tolist())) if source and actions.categoricals else None
    )
