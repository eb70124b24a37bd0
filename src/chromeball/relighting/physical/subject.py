"""A cutout under a new light: its albedo, times what its normals receive."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import fitted_size
from chromeball.files.subjects import Subject
from chromeball.light.camera import Camera
from chromeball.light.fields import enlarged
from chromeball.relighting.composite import Rows
from chromeball.relighting.conditions import stretch
from chromeball.relighting.detail import LightChange, Unmixer
from chromeball.relighting.physical.cutout import Cutout, points_in
from chromeball.relighting.physical.shader import Shader

_SHEEN_OF_BLACK = 0.1
_MOST_RAYS = 1024
"""Along the longer side. The rays of a larger picture are interpolated."""


def shaded(
    cutout: Cutout, normals: Tensor, albedo: Rows, shader: Shader, fov_degrees: float | None, has_own_gloss: bool
) -> Rows:
    """The rows of the cutout's box. Estimated normals are small, and are shaded at their own size.

    An albedo that `has_own_gloss` holds the photo's reflections. A whole second coat would turn its dark parts grey.
    """
    size, normals_size = cutout.size, (normals.shape[1], normals.shape[0])
    rays = None if fov_degrees is None else view_rays(cutout, fov_degrees)

    def response(rows: slice) -> Tensor:
        views = None if rays is None else -F.normalize(enlarged(rays, normals_size, rows), dim=-1)
        return shader(F.normalize(normals[rows], dim=-1), views)

    small = response(slice(0, len(normals))) if cutout.passes.normals is None else None

    def lit(rows: slice) -> Tensor:
        tinted, untinted = (response(rows) if small is None else enlarged(small, size, rows)).split(3, -1)
        colours = albedo(rows)
        if has_own_gloss:
            untinted = untinted * (2 * colours + _SHEEN_OF_BLACK).clamp_(max=1)
        return torch.addcmul(untinted, colours, tinted)

    return lit


def delit(subject: Subject, shading: Tensor, keeps_primaries: bool) -> Rows:
    """The albedo: each full-size pixel over the old light. It is Rec. 709 unless it keeps the picture's primaries."""
    plate, unmixer = subject.plate, Unmixer.of(subject)

    def albedo(rows: slice) -> Tensor:
        light = plate.decode(plate.pixels[rows]) if keeps_primaries else plate.rec709(rows)
        return unmixer(light, rows).div_(enlarged(shading, plate.size, rows)).clamp_(max=1)

    return albedo


def with_detail(subject: Subject, albedo: Tensor) -> Rows:
    """Marigold's albedo is small and soft, so it takes the photo's detail."""
    height, width = albedo.shape[:2]
    change = LightChange.between(subject, stretch(subject.image, (width, height)), albedo)
    return lambda rows: change.applied(subject.plate.rec709(rows), rows).clamp_(max=1)


def view_rays(cutout: Cutout, fov_degrees: float) -> Tensor:
    """A field that spans the cutout's box, for a lens that spans its whole picture."""
    columns, rows = fitted_size(*cutout.size, min(max(cutout.size), _MOST_RAYS))
    points = points_in(cutout.box, cutout.frame, rows, columns)
    return Camera(fov_degrees, cutout.frame[0] / cutout.frame[1]).rays(points)
