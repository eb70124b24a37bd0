"""The `chromeball` commands that turn a photo into a scene, run in other processes."""

import os
import subprocess
import tempfile
from pathlib import Path


class JobFailed(Exception):
    """Its text is for the user."""


class Job:
    """Call `advance` until it says that `script` is ready, and then `close`."""

    def __init__(self, program: str, photo: Path, probe: Path | None, export_options: list[str], online: bool) -> None:
        """Without a `probe`, one is estimated. The paths are absolute."""
        self._temporary = tempfile.TemporaryDirectory(prefix="chromeball-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self.script = self.folder / "photo.py"
        self._log = self.folder / "messages.txt"
        self._process: subprocess.Popen[bytes] | None = None
        self._environment = _environment(online)
        self._commands = []
        if probe is None:
            probe = self.folder / "probe.exr"
            self._commands.append([program, "estimate", photo, "-o", probe])
        export = [program, "export", probe, "--to", "blender", "--photo", photo, "-o", self.script]
        self._commands.append([*export, *export_options])

    @property
    def messages(self) -> list[str]:
        """All that the commands have said so far."""
        text = self._log.read_text("utf-8", "replace") if self._log.exists() else ""
        return [line for line in text.splitlines() if line.strip()]

    def advance(self) -> bool:
        """Starts the next command if it is time to, and says whether all have finished. It never waits."""
        if self._process:
            status = self._process.poll()
            if status is None:
                return False
            if status:
                raise JobFailed(self.messages[-1] if self.messages else f"chromeball ended with status {status}")
        if not self._commands:
            return True
        self._start(self._commands.pop(0))
        return False

    def close(self) -> None:
        """Stops the command that is running, and removes the files."""
        if self._process:
            self._process.kill()
            self._process.wait()
        self._temporary.cleanup()

    def _start(self, command: list[str | Path]) -> None:
        try:
            with self._log.open("ab") as log:  # a pipe could fill up, and stall the command
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    env=self._environment,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            raise JobFailed(f"cannot run {command[0]}: {error.strerror}") from error


def _environment(online: bool) -> dict[str, str]:
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    environment.pop("PYTHONHOME", None)  # that would be Blender's Python, not chromeball's
    if not online:
        environment["HF_HUB_OFFLINE"] = "1"
    return environment
