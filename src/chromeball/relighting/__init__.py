"""A subject in new light: by IC-Light, or by shading its normals."""
