"""chromeball's nodes for ComfyUI. Copy or link this folder into `custom_nodes`."""

from .light_nodes import Edit, Estimate, Preview, Save
from .picture_nodes import Insert, Relight

_NODES = {
    Estimate: "Estimate Light",
    Edit: "Edit Light",
    Preview: "Preview Light",
    Save: "Save Light",
    Insert: "Insert Object",
    Relight: "Relight",
}
NODE_CLASS_MAPPINGS = {f"Chromeball{node.__name__}": node for node in _NODES}
NODE_DISPLAY_NAME_MAPPINGS = {f"Chromeball{node.__name__}": f"{title} (chromeball)" for node, title in _NODES.items()}
