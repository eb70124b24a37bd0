"""The methods of the DiffusionLight papers: SDXL paints a chrome ball into the photo."""
