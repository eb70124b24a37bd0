"""The two things that are rendered: the change that the object makes to the light on the ground, and the object."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from chromeball.insertion.balls.renderer import BallRenderer
from chromeball.insertion.ground import paint_ground
from chromeball.insertion.illumination import Illumination, on_level_ground
from chromeball.insertion.layers import Layer, Rendering
from chromeball.insertion.objects import Part, Shapes, Sphere
from chromeball.insertion.placement import Viewpoint
from chromeball.insertion.quality import Quality
from chromeball.insertion.renderer import Renderer, Surroundings
from chromeball.insertion.shade import Shade
from chromeball.insertion.shadows import light_from_object, sky_shadow, soft_layers, sun_shadows
from chromeball.insertion.site import Site
from chromeball.insertion.sunlight import Sunlight, sunlight_on

_MOST_ALBEDO = 0.9
"""Of the ground, for light that goes from it to the object and back."""
_MOST_SHOWN_ALBEDO = 3.0
"""Above 1, since the ground must show as bright as it is under a probe that is too dim, or from within a shadow."""


def render(
    shapes: Shapes,
    view: Viewpoint,
    light: Illumination,
    photo: Tensor,
    site: Site,
    shade: Shade | None,
    quality: Quality,
) -> Rendering:
    """The layers of `shapes` under `light`, as `view` shows them.

    `photo` is small and linear, `site` says where it shows ground, and `shade` holds its own shadows if it has any.
    Only the object's cost follows the full picture's size. The ground's is fixed by `quality`.
    """
    with _renderer(shapes) as renderer:
        sunlight = sunlight_on(renderer, view, light.suns[0], shade) if shade else Sunlight(1.0)
        at_object = light.shaded(sunlight.share)
        sky_share = shade.sky_share if shade else light.sky_share

        # Each of these is a share of the light on open, sunlit ground.
        from_sky = sky_share * sky_shadow(renderer, light.sky, quality)
        from_suns, sun_layers = sun_shadows(renderer, view, light.suns, 1 - sky_share, quality)
        taken = from_sky + sunlight.share * from_suns
        there = sky_share + sunlight.share * (1 - sky_share)

        left = (1 - taken / there).clamp(min=0)
        bare = paint_ground(view, photo, site.ground, at_object.radiance, quality.ground_nodes)
        white = on_level_ground(at_object.radiance) / math.pi
        real, shown = bare.minimum(_MOST_ALBEDO * white), bare.minimum(_MOST_SHOWN_ALBEDO * white)
        added = light_from_object(renderer, Surroundings(at_object, real * left), quality) / light.on_open_ground
        body = _body(renderer, view, light, sunlight, shown * left + real * added / there, quality)
    change, reflection = soft_layers(view, [added - from_sky, added], quality)
    return Rendering(body, change, sun_layers, reflection, sunlight.share)


def _body(
    renderer: Renderer, view: Viewpoint, light: Illumination, sunlight: Sunlight, ground: Tensor, quality: Quality
) -> Layer:
    window = view.window(renderer.outline, quality.object_cells)

    def picture(sunlit: float) -> Tensor:
        return renderer.picture(view, window, quality.samples(window), Surroundings(light.shaded(sunlit), ground))

    if sunlight.pattern is None:
        return Layer(window, picture(sunlight.share))
    return Layer(window, torch.lerp(picture(0.0), picture(1.0), sunlight.over(window)))


@contextmanager
def _renderer(shapes: Shapes) -> Iterator[Renderer]:
    if balls := [shape for shape in shapes if isinstance(shape, Sphere)]:
        yield BallRenderer(balls)
        return
    from chromeball.insertion.mesh_renderer import MeshRenderer  # these import Mitsuba
    from chromeball.insertion.tracer import scalar_variant

    with scalar_variant():
        yield MeshRenderer([shape for shape in shapes if isinstance(shape, Part)])
