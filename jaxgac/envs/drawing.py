"""Pictures of a MuJoCo model by casting rays, which needs neither a display nor OpenGL."""

import mujoco
import numpy as np

WIDTH, HEIGHT = 320, 240
_SKY, _FLOOR = np.array([0.86, 0.91, 0.96]), np.array([[0.42, 0.5, 0.58], [0.52, 0.6, 0.67]])
_VISIBLE_GROUPS = np.array([1, 1, 1, 0, 0, 0], np.uint8)  # As in MuJoCo's viewer.


def _camera(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[np.ndarray, np.ndarray, float]:
    if model.ncam:
        return data.cam_xpos[0], data.cam_xmat[0].reshape(3, 3), model.cam_fovy[0]
    right, up, back = np.array([[1, 0, 0], [0, 0.6, 0.8], [0, -0.8, 0.6]])
    return model.stat.center + 1.5 * model.stat.extent * back, np.stack([right, up, back], 1), 45


def draw(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    """The model at these joint positions, by its first camera if it has one."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
        stage(model, data)
    origin, axes, field = _camera(model, data)
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    depth = np.full_like(x, HEIGHT / 2 / np.tan(np.radians(field) / 2))
    rays = np.stack([x - WIDTH / 2, HEIGHT / 2 - y, -depth], -1).reshape(-1, 3) @ axes.T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    geom, distance, normal = np.zeros(len(rays), np.int32), np.zeros(len(rays)), np.zeros_like(rays)
    hits = geom, distance, normal.ravel()
    mujoco.mj_multiRay(model, data, origin, rays.ravel(), _VISIBLE_GROUPS, True, -1, *hits, len(rays), 1e3)

    colours = model.geom_rgba[:, :3].copy()
    colours[model.geom_matid >= 0] = model.mat_rgba[model.geom_matid[model.geom_matid >= 0], :3]
    image = colours[geom] * (0.5 + 0.5 * np.abs(normal @ (axes @ [0.3, 0.6, 0.74])))[:, None]
    # The camera may follow the body, and then the floor's squares are the only sign of speed.
    floor = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE
    squares = np.floor((origin + distance[:, None] * rays)[:, :2] * 4 / model.stat.extent + 0.01).sum(1)
    image[floor] = _FLOOR[squares[floor].astype(int) % 2]
    image[geom < 0] = _SKY
    return (255 * image.clip(0, 1)).astype(np.uint8).reshape(HEIGHT, WIDTH, 3)
