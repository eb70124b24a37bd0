"""How well the ONNX file agrees with `estimate`, and how quick it is.

python -m benchmarks.onnx_file instant.onnx PHOTO... [--head FILE]
"""

import argparse
import math
import os
import time
from pathlib import Path

import numpy as np
import torch

import chromeball
from chromeball.files.plates import read_plate
from chromeball.light.frame import angle_between, directions
from chromeball.light.harmonics import sh_irradiance

LIMITS = {"camera°": 2, "key°": 2, "key%": 5, "size°": 2, "sh%": 5, "sh_total%": 5}


def open_session(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def run(session, picture, fov_degrees=0.0):
    values = session.run(None, {"picture": picture, "fov_degrees": np.float32([fov_degrees])})
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def differences(outputs, probe):
    """The largest in any angle of the camera, colour of the key, and irradiance of the harmonics (over its peak)."""
    outputs = {name: torch.as_tensor(values).float() for name, values in outputs.items()}
    lighting, camera = chromeball.find_lights(probe, 1), probe.camera
    (key,) = lighting.lights
    angles = torch.tensor([camera.fov_degrees, camera.pitch_degrees, camera.roll_degrees])

    def of_harmonics(name):
        normals = directions(8).flatten(0, 1)
        ours, theirs = (sh_irradiance(sh, normals) for sh in (outputs[name], torch.tensor(getattr(lighting, name))))
        return 100 * float(((ours - theirs).abs() / theirs.amax(0)).max())

    return {
        "camera°": float((outputs["camera_degrees"] - angles).abs().max()),
        "key°": math.degrees(angle_between(outputs["key_direction"], torch.tensor(key.direction))),
        "key%": 100 * float((outputs["key_irradiance"] / torch.tensor(key.irradiance) - 1).abs().max()),
        "size°": abs(float(outputs["key_diameter_degrees"]) - key.angular_diameter_degrees),
        "sh%": of_harmonics("sh"),
        "sh_total%": of_harmonics("sh_total"),
    }


def beyond_limits(found):
    return {name: round(value, 1) for name, value in found.items() if not value <= LIMITS[name]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--head", type=Path)
    arguments = parser.parse_args()
    session, estimator = open_session(arguments.model), chromeball.Estimator("instant", head=arguments.head)
    rows, seconds = [], []
    for path in arguments.photos:
        picture = np.array(read_plate(path).srgb_image())  # both get the pixels alone, with no EXIF
        start = time.process_time()
        outputs = run(session, picture)
        seconds.append(time.process_time() - start)
        rows.append(differences(outputs, estimator(picture)))
        if beyond := beyond_limits(rows[-1]):
            print(path.name, beyond)
    for name in LIMITS:
        values = [row[name] for row in rows]
        print(f"{name:10} median {np.median(values):5.2f}   largest {max(values):6.2f}")
    print(f"{sum(not beyond_limits(row) for row in rows)} of {len(rows)} photos are within every limit")
    print(f"{arguments.model.stat().st_size / 1e6:.0f} MB; {np.median(seconds):.2f} CPU seconds a photo")


if __name__ == "__main__":
    main()
