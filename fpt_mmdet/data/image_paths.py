"""Find an image from the name that a labelling tool wrote on another machine."""

import os
import unicodedata
from pathlib import Path
from urllib.parse import unquote


def _loosely(name: str) -> str:
    """Windows and macOS ignore case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


class ImageFolder:
    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self._listings: dict[str, dict[str, list[str]]] = {}

    def exact(self, name: str) -> str:
        return os.path.join(self.root, name.replace("\\", "/"))

    def find(self, name: str) -> str | None:
        """The file that `name` names, or else the longest end of `name` that is in this folder."""
        if os.path.isfile(path := self.exact(name)):
            return path
        # Label Studio writes /data/local-files/?d=PATH, and escapes names as in a URL.
        name = name.replace("\\", "/").rpartition("?d=")[2]
        for spelling in dict.fromkeys([name, unquote(name)]):
            parts = [part for part in spelling.split("/") if part not in ("", ".")]
            for start in range(len(parts)):
                if found := self._follow(parts[start:]):
                    return found
        return None

    def _follow(self, parts: list[str]) -> str | None:
        path = self.root
        for part in parts:
            if path not in self._listings:
                self._listings[path] = {}
                for entry in os.listdir(path) if os.path.isdir(path) else ():
                    self._listings[path].setdefault(_loosely(entry), []).append(entry)
            matches = self._listings[path].get(_loosely(part), [])
            if part not in matches and len(matches) != 1:
                return None
            path = os.path.join(path, part if part in matches else matches[0])
        return path if os.path.isfile(path) else None
