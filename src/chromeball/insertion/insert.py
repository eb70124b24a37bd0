"""An object in a photo, from files to file."""

import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

from chromeball.errors import explain_out_of_memory, require, require_extra
from chromeball.estimators.settings import Method
from chromeball.files.inputs import rereadable
from chromeball.files.outputs import Destination
from chromeball.files.photos import PhotoSource, check_not_panorama
from chromeball.files.plates import Plate, read_plate
from chromeball.insertion.composite import Compositor
from chromeball.insertion.exposure import exposed_light
from chromeball.insertion.film import measure_grain, softened
from chromeball.insertion.masks import Mask, behind_border, read_holdout
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import BALLS, Shapes, extremes, row_of_balls
from chromeball.insertion.passes import pass_files, save_passes
from chromeball.insertion.placement import Viewpoint, choose_place, place
from chromeball.insertion.quality import QUALITIES
from chromeball.insertion.shade import find_shade
from chromeball.insertion.site import bare_plane, survey
from chromeball.light.rotation import yaw
from chromeball.probe.edits import EditOptions, Edits
from chromeball.probe.lighting import ProbeSource, as_probe
from chromeball.progress import log

_EXTRA_MODULES = ("mitsuba", "trimesh", "DracoPy", "meshopt", "mapbox_earcut", "charset_normalizer")


def insert(
    photo: PhotoSource,
    object: str | os.PathLike[str] = "balls",
    probe: ProbeSource | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    at: tuple[float, float] | None = None,
    size: float | None = None,
    spin: float = 0.0,
    up: str = "y",
    expose: bool | None = None,
    holdout: PhotoSource | None = None,
    passes: str | os.PathLike[str] | None = None,
    clean: bool = False,
    plane: bool = False,
    quality: str = "normal",
    method: Method = "auto",
    device: str | None = None,
    models: str | os.PathLike[str] | None = None,
    force: bool = False,
    **edits: Unpack[EditOptions],
) -> Plate:
    """The photo with an object standing in it, saved as well if there is an `output` file or folder.

    `object` is a mesh file, `chrome`, `grey`, `glass`, or `balls` for all three. Its foot is at the pixel `at`, counted
    right and down, and its longest side is `size` metres. Angles are in degrees. Without a `probe`, one is estimated by
    `method`. A probe that was not made from this photo is first exposed to it, unless `expose` says otherwise. Other
    keywords correct the light or the camera, as in `edit`.

    `holdout` is a mask that is white where the photo is in front of the object. `passes` is a folder for the layers as
    linear EXR files. A `clean` object does not take on the photo's softness and grain. With `plane`, the whole photo is
    taken for bare ground, and the scene model does not run.
    """
    require_extra("inserting objects", "insert", *_EXTRA_MODULES)
    from chromeball.insertion.rendering import render  # it imports Mitsuba

    require(quality in QUALITIES, f"the quality is one of {', '.join(QUALITIES)}, not {quality!r}")
    require(math.isfinite(spin), f"the object's spin must be a number of degrees, not {spin}")
    require(size is None or 0 < size < math.inf, f"the object's size must be above 0 metres, not {size}")
    asked = Edits.only(edits)
    shapes = _load(object, up, spin)
    photo = rereadable(photo)
    plate = read_plate(photo)
    if asked.fov is None:
        check_not_panorama(plate.photo)
    output = None if output is None else plate.destination(output, force)
    layer_files = [] if passes is None else pass_files(Path(passes), plate)
    Destination(layer_files, {}, force).check()
    mask = None if holdout is None else read_holdout(holdout, plate.size)
    models = None if models is None else Path(models)
    if probe is None:
        from chromeball.estimators.estimator import estimate  # slow to import

        probe = estimate(photo, method, asked.fov, device=device, models=models)
    probe = as_probe(probe)

    linear = plate.thumbnail(1024)
    light, camera, has_set_contrast = exposed_light(plate, linear, probe, asked, expose)
    site = bare_plane(linear, plate.photo) if plane else survey(linear, plate.photo, light.white, device, models)
    low, high = extremes(shapes)
    if at is None:
        sun = next(iter(light.suns), None)
        at, size = choose_place(camera, plate.size, high - low, size, site.ground, site.sunlit, sun)
    across, down = map(float, at)
    view = place(camera, plate.size, (across, down), size, high - low)
    _announce(view, (across, down))
    site = site.under(view)
    shade = find_shade(site, light.sky_share, match=not has_set_contrast) if light.suns else None
    recipe = {
        "object": Path(object).name,
        "probe": probe.record.source,
        "method": probe.record.method,
        "at": [across, down],
        "size": view.metres,
        "spin": spin,
        "up": up,
        "camera": asdict(camera),
        "edits": asked.given(),
        "expose": expose,
        "quality": quality,
        "holdout": mask is not None,
        "clean": clean,
        "plane": plane,
    }
    with explain_out_of_memory("use a lower --quality, a simpler mesh or a smaller photo"):
        rendering, grain = render(shapes, view, light, linear, site, shade, QUALITIES[quality]), None
        if not clean:
            rendering = softened(rendering, plate, light.white, foot_row=down)
            grain = measure_grain(plate, light.white)
        ground, in_front = Mask(site.ground, plate.size), behind_border(mask, plate, (across, down))
        compositor = Compositor(plate, rendering, ground, shade, in_front, grain)
        if layer_files:
            save_passes(compositor, layer_files, recipe, force)
        compositor.apply()
    plate = replace(plate, recipe=recipe)
    return replace(plate, path=output and plate.save(output, force))


def _announce(view: Viewpoint, at: tuple[float, float]) -> None:
    log.info(
        "the object stands at pixel %g %g and is %.3g m in size, seen from %g m up; --at and --size change that",
        *at,
        view.metres,
        view.camera.height_metres,
    )


def _load(source: str | os.PathLike[str], up: str, spin_degrees: float) -> Shapes:
    """A name in `BALLS` or a mesh file, standing at the origin and spun anticlockwise as seen from above."""
    if isinstance(source, str) and source in BALLS:
        return [ball.spun(yaw(-spin_degrees)) for ball in row_of_balls(source)]
    with explain_out_of_memory("simplify the mesh", file=source):
        return [part.spun(yaw(-spin_degrees)) for part in read_mesh(Path(source), up)]
