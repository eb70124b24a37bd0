"""From the evidence of several views to that of their one place, in the first view's frame and exposure."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.finish import LEAST_HEIGHT, Finished, finish
from chromeball.finish.key import (
    PAINTED_DEGREES,
    as_distribution,
    chosen_light,
    combine_keys,
    confidence_in,
    density,
    likeliest,
    pointed,
)
from chromeball.finish.mosaic import patch_of
from chromeball.finish.posed import PosedView, common_camera, independence
from chromeball.finish.view import edge_fade, project_photo
from chromeball.finish.visible import visible_source
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, directions, energy, enlarge, resize, rotated, solid_angles
from chromeball.light.lights import Light
from chromeball.light.rotation import rotate, yaw

_HEIGHT = 32
"""Of the grids on which predictions are merged."""
_COARSE_HEIGHT = 6
"""Of the grid on which painted maps can be expected to agree."""
_SAME_SOURCE_DEGREES = 8.0


def finish_views(views: Sequence[PosedView], shows_photos: bool, height: int) -> tuple[Evidence, Finished]:
    """The finish step for any number of views: their joint evidence, and the light that it comes to."""
    first, *others = views
    evidence = merge(views, shows_photos) if others else first.evidence
    return evidence, finish(evidence, first.photo if shows_photos else None, height, views if others else ())


def merge(views: Sequence[PosedView], shows_photos: bool) -> Evidence:
    """Views with a smooth prediction and views with a painted map may be mixed. The first kind then guide."""
    guesses = [replace(view, evidence=view.evidence.guide or view.evidence) for view in views]
    guesses = [view for view in guesses if view.evidence.smooth]
    pictures = [view for view in views if not view.evidence.smooth]
    camera = common_camera(views, independence(views)) if guesses else views[0].camera
    predicted = _merge_predictions(guesses, camera, shows_photos) if guesses else None
    if predicted and not pictures:
        return predicted
    return _merge_pictures(pictures, camera, predicted, shows_photos)


def _merge_predictions(views: Sequence[PosedView], camera: Camera, shows_photos: bool) -> Evidence:
    weights = independence(views)
    shares = weights / weights.sum()
    headings = [_heading(view, camera) for view in views]
    log_maps = torch.stack([_level_log_map(view, heading) for view, heading in zip(views, headings, strict=True)])
    level = torch.einsum("v,vrck->rck", shares, log_maps).exp()

    outdoors = _mean_probability([view.evidence.outdoor_probability for view in views], shares)
    key = _merge_keys(views, headings, weights, camera if shows_photos else None)
    if shows_photos:
        key = combine_keys([_seen_source(views, key, camera, outdoors is None or outdoors > 0.5), key])
    return replace(
        views[0].evidence,
        radiance=rotated(level, camera.to_level().T).contiguous(),
        camera=camera,
        key=key,
        outdoor_probability=outdoors,
        confidence=_confidence(key),
    )


def _heading(view: PosedView, camera: Camera) -> Tensor:
    """The turn about the vertical from a view's level frame to the first's."""
    turn = camera.to_level() @ view.rotation @ view.camera.to_level().T
    return yaw(math.degrees(math.atan2(turn[2, 0] - turn[0, 2], turn[0, 0] + turn[2, 2])))


def _level_log_map(view: PosedView, heading: Tensor) -> Tensor:
    radiance = enlarge(view.evidence.radiance, _HEIGHT) * view.gain
    return (rotated(radiance, heading @ view.camera.to_level()) + 1e-6 * radiance.mean() + 1e-20).log()


def _merge_keys(
    views: Sequence[PosedView], headings: Sequence[Tensor], weights: Tensor, camera: Camera | None
) -> KeyEvidence:
    """Distributions multiply, each to the power of its weight. With a `camera`, the photos also rule places out."""
    keys = [view.evidence.key or KeyEvidence() for view in views]
    shares = weights / weights.sum()
    sun_probability = _mean_probability([key.sun_probability for key in keys], shares)
    log_densities = [_log_density(key, heading) for key, heading in zip(keys, headings, strict=True)]
    log_density = torch.einsum("v,vrc->rc", weights, torch.stack(log_densities))
    if camera:
        log_density += _room_for_a_light(views, camera).log()
    distribution = as_distribution(log_density)

    towards, gains = likeliest(distribution), [view.gain for view in views]
    sun = _mean_light([key.sun for key in keys], gains, shares, towards)
    soft = _mean_light([key.soft for key in keys], gains, shares, towards)
    return KeyEvidence(distribution, sun_probability, sun, soft)


def _log_density(key: KeyEvidence, heading: Tensor) -> Tensor:
    if key.distribution is not None:
        return rotated(density(key.distribution, _HEIGHT).log()[..., None], heading)[..., 0]
    light = key.sun or key.soft
    return _log_blob(heading @ torch.tensor(light.direction)) if light else torch.zeros(_HEIGHT, 2 * _HEIGHT)


def _log_blob(towards: Tensor) -> Tensor:
    """For a key that comes with no distribution. Its tails are heavy, so that two views outvote a third."""
    return -2 * (angle_between(directions(_HEIGHT), towards).rad2deg() / PAINTED_DEGREES).square().log1p()


def _room_for_a_light(views: Sequence[PosedView], camera: Camera) -> Tensor:
    """In the level frame: near 0 where a photo shows something dim, and 1 elsewhere."""
    rays = directions(_HEIGHT).flatten(0, 1) @ camera.to_level()
    is_dim = torch.zeros(len(rays))
    for view in views:
        patch = patch_of(view, rays, _HEIGHT)
        dimness = edge_fade(patch.points) * (1 - patch.light.amax(-1) / 0.7).clamp(0, 0.5) * 2 * (1 - patch.clipped)
        is_dim[patch.indices] = is_dim[patch.indices].maximum(dimness)
    return (1 - 0.95 * is_dim).view(_HEIGHT, -1)


def _seen_source(views: Sequence[PosedView], key: KeyEvidence, camera: Camera, outdoors: bool) -> KeyEvidence | None:
    """A sun or lamp in the frame, if most of the views that face its way find it too. A glint does not last."""
    assert key.distribution is not None
    seen = []
    for view in views:
        to_common = camera.to_level() @ view.rotation @ view.camera.to_level().T
        turned = rotated(density(key.distribution, _HEIGHT)[..., None], to_common.T)[..., 0]
        own = replace(key, distribution=turned * solid_angles(_HEIGHT))
        source = visible_source(project_photo(view.photo, view.camera, 2 * _HEIGHT), own, outdoors)
        if source and source.towards is not None:
            seen.append((source, to_common @ source.towards))
    if not seen:
        return None

    rays = torch.stack([towards for _, towards in seen])
    agrees = angle_between(rays[:, None], rays).rad2deg() < _SAME_SOURCE_DEGREES
    best = int(agrees.sum(1).argmax())
    towards = F.normalize(rays[agrees[best]].sum(0), dim=0)
    facing = sum(
        bool(view.camera.project(towards @ camera.to_level() @ view.rotation).abs().max() < 1) for view in views
    )
    return replace(seen[best][0], towards=towards) if 2 * agrees[best].sum() >= facing else None


def _merge_pictures(views: Sequence[PosedView], camera: Camera, guide: Evidence | None, shows_photos: bool) -> Evidence:
    """Each map is finished alone, which takes its sun out. Their suns are then votes on the one sun."""
    height = max(len(views[0].evidence.radiance), LEAST_HEIGHT)
    lights = [finish(view.evidence, view.photo if shows_photos else None, height) for view in views]
    maps = [rotate(light.ambient, view.rotation) * view.gain for light, view in zip(lights, views, strict=True)]
    suns = [
        light.key and light.key.rotated(camera.to_level() @ view.rotation)
        for light, view in zip(lights, views, strict=True)
    ]
    key = _voted_sun(suns, views, guide.key if guide else None)
    return Evidence(
        _typical_map(torch.stack(maps)),
        camera,
        key,
        calibrated=True,
        outdoor_probability=guide.outdoor_probability if guide else None,
        confidence=_confidence(key) if key and guide else None,
        balls=views[0].evidence.balls,
    )


def _typical_map(maps: Tensor) -> Tensor:
    """The detail of the map that is most like the others, under the median of their light.

    A median of the texels themselves would erase every lamp and window, since no two painters put them alike.
    """
    coarse = (resize(maps, _COARSE_HEIGHT) + 1e-6 * maps.mean() + 1e-20).log()
    median = coarse.quantile(0.5, 0)
    nearest = int(((coarse - median).abs() * solid_angles(_COARSE_HEIGHT)[..., None]).sum((1, 2, 3)).argmin())
    typical = maps[nearest] * enlarge(median - coarse[nearest], maps.shape[1]).exp()
    return typical * energy(maps).quantile(0.5, 0) / energy(typical).clamp(min=1e-20)


def _voted_sun(
    suns: Sequence[Light | None], views: Sequence[PosedView], guide: KeyEvidence | None
) -> KeyEvidence | None:
    found = [sun for sun in suns if sun]
    guide_vote = (guide and guide.sun_probability) or 0.5
    if not found or len(found) + guide_vote < (len(suns) + 1) / 2:
        return None
    log_density = torch.stack([_log_blob(torch.tensor(sun.direction)) for sun in found]).sum(0)
    if guide and guide.distribution is not None:
        log_density += density(guide.distribution, _HEIGHT).log()
    distribution = as_distribution(log_density)
    towards = guide.towards if guide and guide.towards is not None else likeliest(distribution)
    irradiances = [torch.tensor(sun.irradiance) * view.gain for sun, view in zip(suns, views, strict=True) if sun]
    sun = replace(found[0], irradiance=tuple(torch.stack(irradiances).quantile(0.5, 0).tolist()))
    return KeyEvidence(distribution, 1.0, pointed(sun, towards))


def _mean_light(
    lights: Sequence[Light | None], gains: Sequence[Tensor], shares: Tensor, towards: Tensor
) -> Light | None:
    """Its strength and size are geometric means."""
    known = [(light, gain) for light, gain in zip(lights, gains, strict=True) if light]
    if not known:
        return None
    shares = F.normalize(shares[torch.tensor([light is not None for light in lights])], 1, 0)
    irradiances = torch.stack([torch.tensor(light.irradiance) * gain for light, gain in known])
    irradiance = (shares @ (irradiances + 1e-3 * luminance(irradiances).mean() + 1e-20).log()).exp()
    diameter = (shares @ torch.tensor([light.angular_diameter_degrees + 1e-6 for light, _ in known]).log()).exp()
    return Light(tuple(towards.tolist()), tuple(irradiance.tolist()), min(round(float(diameter), 3), 180))


def _mean_probability(probabilities: Sequence[float | None], shares: Tensor) -> float | None:
    """That of the mean log odds."""
    if None in probabilities:
        return None
    return float((shares @ torch.tensor(probabilities).logit(0.01)).sigmoid())


def _confidence(key: KeyEvidence) -> float | None:
    light = chosen_light(key)
    if light is None or key.distribution is None:
        return None
    return confidence_in(torch.tensor(light.direction), key.distribution)
