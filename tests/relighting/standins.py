"""Tiny models with the published ones' files and interfaces, and subjects to show them."""

import json

import numpy as np
import onnx
import torch
from diffusers import DDIMScheduler
from onnx import TensorProto, helper

from benchmarks.relight_checkpoints import write_base, write_ic_light, write_tiny_flux
from chromeball.light.camera import pixel_centres
from chromeball.models import table

QUICK = {"size": "64x64", "steps": 2, "highres_scale": 1.0}


def write_hub(folder):
    write_ic_light(folder, tiny=True, models=("fc", "fcon", "fbc"))
    write_tiny_flux(folder)
    write_matting(folder / table.MATTE.repo / "onnx/model.onnx")
    write_marigold(folder / table.MARIGOLD_NORMALS.repo, "MarigoldNormalsPipeline", 1, prediction_type="normals")
    properties = {"target_names": ["albedo", "shading", "residual"], "albedo": {"prediction_space": "linear"}}
    options = {"prediction_type": "intrinsics", "target_properties": properties}
    write_marigold(folder / table.MARIGOLD_ALBEDO.repo, "MarigoldIntrinsicsPipeline", 3, **options)
    return folder


def write_matting(path):
    """Its logits pass zero where red, normalised as ImageNet's, is 1: at level 182."""
    node = helper.make_node("Conv", ["input_image", "weight", "bias"], ["output_image"])
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, 1024, 1024])]
        for name, channels in (("input_image", 3), ("output_image", 1))
    ]
    weights = [
        helper.make_tensor("weight", TensorProto.FLOAT, [1, 3, 1, 1], [40, 0, 0]),
        helper.make_tensor("bias", TensorProto.FLOAT, [1], [-40]),
    ]
    graph = helper.make_graph([node], "matte", *ends, weights)
    path.parent.mkdir(parents=True)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_marigold(folder, pipeline, targets, **config):
    write_base(folder, tiny=True, variant="fp16", in_channels=4 + 4 * targets, out_channels=4 * targets)
    DDIMScheduler(prediction_type="v_prediction", timestep_spacing="trailing").save_pretrained(folder / "scheduler")
    parts = {
        "scheduler": ["diffusers", "DDIMScheduler"],
        "unet": ["diffusers", "UNet2DConditionModel"],
        "vae": ["diffusers", "AutoencoderKL"],
        "text_encoder": ["transformers", "CLIPTextModel"],
        "tokenizer": ["transformers", "CLIPTokenizer"],
    }
    config |= {"_class_name": pipeline, "default_denoising_steps": 2, "default_processing_resolution": 64}
    (folder / "model_index.json").write_text(json.dumps(config | parts))


def sphere(size):
    """Normals, and zero around them."""
    points = pixel_centres(size, size) * torch.tensor([1, -1])
    depth = 1 - points.square().sum(-1, keepdim=True)
    return (torch.cat([points, depth.clamp(min=0).sqrt()], -1) * (depth > 0)).numpy()


def with_alpha(colours, alpha):
    return np.dstack([np.broadcast_to(colours, (*alpha.shape, 3)), alpha]).astype(np.uint8)
