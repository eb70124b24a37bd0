from pathlib import Path

from chromeball.cli.options import Output


def example(*, output: Output = None, force: bool = False) -> None:
    """Render an example photo to try the other commands on.

    Parameters
    ----------
    output
        The .png file to save to. By default, example.png.
    force
        Replace any file that is in the way.
    """
    from chromeball.synthetic.example import save_example

    print(save_example(output or Path("example.png"), force))
