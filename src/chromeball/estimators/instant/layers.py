"""The layers that the heads are built from."""

from torch import Tensor, nn

from chromeball.models.attention import attend

_HEAD_WIDTH = 32


class Mlp(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class AttentionBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_and_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)
        self.mlp = Mlp(width, 2 * width, width)

    def forward(self, tokens: Tensor, others: Tensor | None = None) -> Tensor:
        """The tokens attend to `others`, or else to each other."""
        normed = self.before(tokens)
        key, value = self.key_and_value(normed if others is None else others).chunk(2, -1)
        mixed = attend(self.query(normed), key, value, heads=tokens.shape[-1] // _HEAD_WIDTH)
        tokens = tokens + self.output(mixed)
        return tokens + self.mlp(self.between(tokens))
