"""DiffusionLight's two LoRAs, and their datasets."""
