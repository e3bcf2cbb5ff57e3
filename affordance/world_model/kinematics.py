"""Frame-by-frame kinematic features of objects, for a batch of motions.

Lengths are in sensor standard deviations, and times are in typical frame intervals.
"""

import numpy as np

from affordance.world_model.config import WorldModelConfig
from affordance.world_model.inputs import MixtureInputs
from affordance.world_model.transitions import compute_proximity, gather_argument_values

COMPONENT_VELOCITY_GAINS = np.array([0.0, 1.0, 1.0, 1.0, 0.0])
"""1 for a constant-velocity component, and 0 for a constant-position one. The first is rest."""
COMPONENT_RELATIVE_STDS = np.array([0.0, 0.03, 0.1, 0.3, 0.05])
"""The process noise before the decoder's correction, as a fraction of the step scale."""
COMPONENT_LOG_PRIOR = np.log([0.8, 0.05, 0.05, 0.05, 0.05])


class MotionFeatureExtractor:
    """Tracks the position, velocity and acceleration of each object.

    Args:
        initial_position: [motion, object, axis], NaN where unobserved.
        argument_index: [motion, object], as in `TransitionBatch`.
        max_arity: The largest arity of any skill.
        step_scale: [axis], a large displacement for one frame.
    """

    def __init__(
        self,
        initial_position: np.ndarray,
        argument_index: np.ndarray,
        max_arity: int,
        step_scale: np.ndarray,
    ) -> None:
        self._initial_position = initial_position
        self._argument_index = argument_index
        self._max_arity = max_arity
        self._step_scale = step_scale
        self._position = initial_position.copy()
        self._velocity = np.zeros(initial_position.shape)
        self._acceleration = np.zeros(initial_position.shape)
        self._unobserved_time = np.zeros((*argument_index.shape, 1))
        self._elapsed_time = np.zeros((*argument_index.shape, 1))
        self._has_pending_jump = np.zeros(argument_index.shape, bool)
        self._is_other_object = ~np.eye(argument_index.shape[1], dtype=bool)
        # A first difference has 2 sensor variances, and a second difference has 6.
        sensor_variance = 2 + 4 * COMPONENT_VELOCITY_GAINS[:, None]
        process_variance = (COMPONENT_RELATIVE_STDS[:, None] * step_scale) ** 2
        self._component_std = np.sqrt(sensor_variance + process_variance)

    def process_frame(
        self, observed: np.ndarray, intervals: np.ndarray
    ) -> tuple[np.ndarray, MixtureInputs]:
        """Advance the first `len(observed)` motions by one frame.

        Args:
            observed: [motion, object, axis], NaN where unobserved.
            intervals: [motion], the time since the previous frame.

        Returns:
            The [motion, object, input] network inputs, which do not depend on `observed`, and
            the comparison of `observed` with each component.
        """
        active = slice(len(observed))
        # These are views, which the updates below write through.
        position = self._position[active]
        velocity = self._velocity[active]
        time_step = self._unobserved_time[active] + intervals[:, None, None]
        self._elapsed_time[active] += intervals[:, None, None]
        inputs = self._compute_network_inputs(active, time_step)

        displacement = observed - position
        time_scale = np.maximum(time_step, 1)
        max_displacement = WorldModelConfig.JUMP_STEP_RATIO * self._step_scale * time_scale
        is_jump = (np.abs(displacement) > max_displacement).any(axis=-1)
        is_unconfirmed_jump = is_jump & ~self._has_pending_jump[active]
        displacement[is_unconfirmed_jump] = np.nan

        gains = COMPONENT_VELOCITY_GAINS[:, None]
        residual = displacement[:, :, None] - gains * (velocity * time_step)[:, :, None]
        std = self._component_std * np.where(gains > 0, time_scale[..., None], 1)

        is_observed = ~np.isnan(displacement)
        new_velocity = displacement / time_step
        np.copyto(self._acceleration[active], new_velocity - velocity, where=is_observed)
        np.copyto(velocity, new_velocity, where=is_observed)
        np.copyto(position, observed, where=is_observed | np.isnan(position))
        self._unobserved_time[active] = time_step * ~is_observed.any(axis=-1, keepdims=True)
        self._has_pending_jump[active] = is_unconfirmed_jump

        log_prior = np.broadcast_to(COMPONENT_LOG_PRIOR, residual.shape[:-1])
        return inputs, MixtureInputs(residual, std, log_prior, np.zeros(log_prior.shape))

    def _compute_network_inputs(self, active: slice, time_step: np.ndarray) -> np.ndarray:
        """Return [motion, object, input] from the tracked state of the `active` motions."""
        position = self._position[active]
        velocity = self._velocity[active]
        acceleration = self._acceleration[active]
        displacement = position - self._initial_position[active]
        motion_count, object_count = time_step.shape[:2]

        state = np.concatenate([position, velocity], axis=-1)
        arguments = gather_argument_values(state, self._argument_index[active], self._max_arity)
        argument_position, argument_velocity = np.split(arguments[:, None], 2, axis=-1)
        offsets = (position[:, :, None] - argument_position).reshape(motion_count, object_count, -1)
        argument_velocity = argument_velocity.reshape(motion_count, 1, -1)
        argument_velocity = np.broadcast_to(argument_velocity, offsets.shape)
        vectors = np.concatenate(
            [velocity, acceleration, displacement, offsets, argument_velocity], axis=-1
        )
        linear_features = np.concatenate([velocity, acceleration, displacement / 4], axis=-1)
        linear_features = linear_features / np.tile(self._step_scale, 3)

        next_position = np.nan_to_num(position + velocity)
        proximity = compute_proximity(next_position[:, :, None] - next_position[:, None])
        proximity = proximity * self._is_other_object * ~np.isnan(position[:, None, :, 0])
        speed = np.log1p(np.maximum(np.linalg.norm(velocity, axis=-1) - 3, 0)) / 2
        moving_proximity = proximity * speed[:, None].clip(max=1)
        contact_features = [speed, proximity.max(axis=-1), moving_proximity.max(axis=-1)]

        inputs = np.concatenate(
            [
                np.arcsinh(vectors / 5) / 2,
                np.log1p(np.abs(vectors) / 5) / 2,
                2 * linear_features.clip(-4, 4),
                np.stack(contact_features, axis=-1),
                np.log(time_step),
                np.log(0.2 + self._elapsed_time[active] / 10),
            ],
            axis=-1,
            dtype=np.float32,
        )
        return np.where(np.isnan(inputs), np.float32(0), inputs)
