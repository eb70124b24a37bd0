from pathlib import Path

from chromeball.cli.options import Output


def example(*, output: Output = None, force: bool = False) -> None:
    """Render an example photo to try the other commands on.

    Parameters
    ----------
    output
        A .png file; example.png by default.
    force
        Replace any file that is in the way.
    """
    from chromeball.synthetic.example import save_example

    print(save_example(output or Path("example.png"), force))
