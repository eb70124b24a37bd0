"""Each kind of paint, rendered."""

import numpy as np
import pytest
import trimesh

import chromeball
from chromeball import Camera, Probe
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.light.lights import Light
from tests.insertion.gltf_files import CARD, CARD_UV, MATTE, Gltf
from tests.insertion.looking import tint
from tests.insertion.stage import BACKDROP, front_view, sky

RED, GREEN, BLUE, WHITE = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]
QUARTERS = np.kron([[RED, GREEN], [BLUE, WHITE]], np.ones((8, 8, 1)))
REPEAT, CLAMP, MIRROR = 10497, 33071, 33648


def grid(path, cells=2, **options):
    """The tint at the middle of each cell, a string for each row."""
    picture = front_view(path, **options)
    step = len(picture) // cells
    return ["".join(row) for row in tint(picture[step // 2 :: step, step // 2 :: step])]


def painted(texture, **more):
    return {"pbrMetallicRoughness": {"baseColorTexture": texture, **MATTE}, **more}


@pytest.mark.parametrize(
    ("across", "down", "expected"),
    [
        (REPEAT, REPEAT, ["rgrg", "b.b.", "rgrg", "b.b."]),
        (MIRROR, MIRROR, ["rggr", "b..b", "b..b", "rggr"]),
        (CLAMP, CLAMP, ["rggg", "b...", "b...", "b..."]),
        (CLAMP, REPEAT, ["rggg", "b...", "rggg", "b..."]),
        (REPEAT, MIRROR, ["rgrg", "b.b.", "b.b.", "rgrg"]),
    ],
)
def test_wrap_modes(tmp_path, across, down, expected):
    gltf = Gltf()
    gltf.mesh(painted(gltf.texture(QUARTERS, {"wrapS": across, "wrapT": down})), TEXCOORD_0=2 * CARD_UV)
    assert grid(gltf.save(tmp_path), 4) == expected


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ({"offset": [0.5, 0]}, ["gr", ".b"]),
        ({"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.5]}, ["bb", "bb"]),  # the specification's example
        ({"rotation": np.pi / 2}, ["br", ".g"]),
        ({"texCoord": 1}, [".b", "gr"]),
    ],
)
def test_texture_transforms(tmp_path, transform, expected):
    gltf = Gltf()
    texture = gltf.texture(QUARTERS, extensions={"KHR_texture_transform": transform})
    assert grid(gltf.mesh(painted(texture), TEXCOORD_1=1 - CARD_UV).save(tmp_path)) == expected


def test_vertex_colours_multiply_a_texture(tmp_path):
    gltf = Gltf()
    yellow_over_cyan = np.repeat([[[255, 255, 0]] * 2, [[0, 255, 255]] * 2], 8, 0)
    left_to_right = np.float32([[1, 0, 1], [1, 0, 1], [0, 1, 0], [0, 1, 0]])
    picture = front_view(gltf.mesh(painted(gltf.texture(yellow_over_cyan)), COLOR_0=left_to_right).save(tmp_path))
    assert tint(picture[[8, 24]][:, [2, 29]]).tolist() == [["r", "g"], ["b", "g"]]


def test_emission_shows_in_the_dark_on_its_own_coordinates(tmp_path):
    gltf = Gltf()
    glow = {"emissiveTexture": gltf.texture(QUARTERS, texCoord=1), "emissiveFactor": [1, 1, 1]}
    dark = gltf.texture(QUARTERS // 16)  # or it would reflect the ground that it lights
    gltf.mesh(painted(dark, **glow), TEXCOORD_1=1 - CARD_UV)
    picture = front_view(gltf.save(tmp_path), probe=sky(1e-4))
    np.testing.assert_allclose(picture[8::16, 8::16], [[WHITE, BLUE], [GREEN, RED]], atol=8)


@pytest.mark.parametrize(("mode", "shown"), [("OPAQUE", (1, 1, 1)), ("MASK", (0, 0, 1)), ("BLEND", (0, 0.4, 1))])
def test_alpha_shows_the_photo_itself(tmp_path, mode, shown):
    gltf = Gltf()
    black = np.repeat([[[0, 0, 0, 0], [0, 0, 0, 102], [0, 0, 0, 255]]], 16, 1)
    gltf.mesh(painted(gltf.texture(black), alphaMode=mode))
    light = (front_view(gltf.save(tmp_path), probe=sky(0.01))[2:14].mean((0, 2)) / BACKDROP) ** 2.2
    assert [1 - light[start : start + 6].mean() for start in (2, 13, 24)] == pytest.approx(shown, abs=0.1)


def test_the_back_of_a_one_sided_surface_is_not_seen(tmp_path):
    red = {"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 1], **MATTE}}
    assert grid(Gltf().mesh(red).save(tmp_path), 1, spin=180) == ["."]
    assert grid(Gltf().mesh(red | {"doubleSided": True}).save(tmp_path), 1, spin=180) == ["r"]


def glass(colour, **extensions):
    surface = {"baseColorFactor": [*colour, 1], "roughnessFactor": 0, **MATTE}
    return {
        "pbrMetallicRoughness": surface,
        "extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}, **extensions},
    }


def test_a_pane_of_glass_shows_what_is_behind_it(tmp_path):
    gltf = Gltf().mesh(glass([1, 1, 1]))
    gltf.mesh(painted(gltf.texture(QUARTERS)), POSITION=CARD * np.float32([0.5, 1, 1]) - np.float32([0, 0, 0.3]))
    picture = front_view(gltf.save(tmp_path))
    assert tint(picture[8, 4]) == "r" and picture[4:14, 20:28].mean() == pytest.approx(BACKDROP, abs=15)


def test_solid_glass_turns_the_world_upside_down(tmp_path):
    ball = trimesh.creation.icosphere(3)
    shape = {"POSITION": np.float32(ball.vertices), "TEXCOORD_0": None, "triangles": np.uint16(ball.faces).ravel()}
    path = Gltf().mesh(glass([1, 1, 1], KHR_materials_volume={"thicknessFactor": 1}), **shape).save(tmp_path)
    blue_sky = sky()
    blue_sky = Probe(blue_sky.radiance * [0.3, 0.3, 1], blue_sky.camera, blue_sky.record)
    picture = front_view(path, probe=blue_sky)
    assert tint(picture[6:11, 13:19].mean((0, 1))) == "." and tint(picture[21:26, 13:19].mean((0, 1))) == "b"


@pytest.mark.parametrize("baked", [False, True])
@pytest.mark.parametrize(
    ("uv", "right", "top"),
    [(CARD_UV, [1, 0], [0, 1]), (CARD_UV * [-1, 1], [-1, 0], [0, 1]), (np.roll(CARD_UV, 1, 0), [0, 1], [-1, 0])],
    ids=["plain", "mirrored", "turned"],
)
def test_a_normal_map_leans_to_its_own_right_and_top(tmp_path, baked, uv, right, top):
    """`right` and `top` are where the map's are on the card. The sun stands there, so only that lean is lit."""

    def brightness(lean, sun):
        gltf = Gltf()
        normal = gltf.texture([[np.multiply([*lean, 1], 90) + 128]], {"wrapS": CLAMP if baked else REPEAT})
        grey = {"pbrMetallicRoughness": {"baseColorFactor": [0.5, 0.5, 0.5, 1], **MATTE}, "normalTexture": normal}
        path = gltf.mesh(grey, TEXCOORD_0=np.float32(uv)).save(tmp_path)
        return front_view(path, 8, sky(0.01, sun))[1:-1, 1:-1].mean()

    for lean, direction in (([1, 0], right), ([0, 1], top)):
        sun = [direction[0], direction[1] + 0.2, 0.8]
        assert brightness(lean, sun) > brightness(np.negative(lean), sun) + 30


def test_specular_and_glossiness_become_metalness_and_roughness(tmp_path):
    def material(**values):
        gltf = Gltf().mesh({"extensions": {"KHR_materials_pbrSpecularGlossiness": values}})
        converted = read_mesh(gltf.save(tmp_path), "y")[0].material
        return [*converted.colour.tolist(), float(converted.metalness), float(converted.roughness)]

    gold = material(diffuseFactor=[0, 0, 0, 1], specularFactor=[1, 0.8, 0.3], glossinessFactor=0.9)
    plastic = material(diffuseFactor=[0.8, 0, 0, 1], specularFactor=[0.04] * 3, glossinessFactor=0.4)
    assert gold == pytest.approx([1, 0.8, 0.3, 1, 0.1], abs=0.05)
    assert plastic == pytest.approx([0.8, 0, 0, 0, 0.6], abs=0.05)


def ground_before_a_card(path, irradiance=3.0):
    """The sun is behind it. Gives the left and right halves of its shadow."""
    camera = Camera(40, 1, -35)
    key = Light((0, 0.6, -0.8), (irradiance,) * 3, 0.53).rotated(camera.to_level().T)
    probe = Probe.from_parts(sky(0.05).tensor, key, camera, sky().record)
    photo = np.full((64, 64, 3), BACKDROP, np.uint8)
    picture = chromeball.insert(photo, path, probe, at=(32, 36), size=0.8, quality="draft", expose=False).pixels
    return picture[42:50, 22:28].mean((0, 1)), picture[42:50, 36:42].mean((0, 1))


def test_light_reaches_the_ground_through_holes_and_glass(tmp_path):
    gltf = Gltf()
    half_clear = np.repeat([[[0, 0, 0, 0], [0, 0, 0, 255]]], 16, 1)
    left, right = ground_before_a_card(gltf.mesh(painted(gltf.texture(half_clear), alphaMode="MASK")).save(tmp_path))
    assert left.min() > BACKDROP - 5 and right.max() < 60
    left, _ = ground_before_a_card(Gltf().mesh(glass([0.9, 0.1, 0.1])).save(tmp_path))
    assert tint(left) == "r"


def test_a_lamp_lights_the_ground(tmp_path):
    lamp = {"emissiveFactor": [0, 1, 0], "extensions": {"KHR_materials_emissive_strength": {"emissiveStrength": 3}}}
    left, _ = ground_before_a_card(Gltf().mesh(lamp).save(tmp_path))
    assert tint(left) == "g"
