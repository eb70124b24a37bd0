"""What tells one set of weights, or of passes, from another."""

from chromeball.estimators.instant.engine import SHIPPED_HEAD
from chromeball.estimators.settings import Settings
from chromeball.files.hashes import tree_hash


def own_file_hashes(settings: Settings) -> dict[str, str]:
    """Of the shipped head and of the files and folders that the settings name, where the method uses them."""
    files = {"head": SHIPPED_HEAD} | settings.own_files()
    return {name: tree_hash(path) for name, path in files.items() if name in settings.used()}
