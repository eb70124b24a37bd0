"""The network of format 1 heads, which users trained with chromeball 0.1 on a frozen DINOv2-small."""
