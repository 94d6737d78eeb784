"""The folder that `train taggers` writes. The user's own files in it are never touched."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.analysis.tagger_study import could_be_named
from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.models import storage
from jetsieve.models.taggers.analytical import Variable
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.catalogue import load

_STAGING = ".new-taggers"


class TaggerFolder:
    """Taggers and their figures.

    With `overwrite`, new ones wait in a hidden folder until `finish`, so that an interrupted
    training loses neither the old taggers nor those that it has fitted.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path, self._overwrite = path, overwrite
        self._destination = path / _STAGING if overwrite else path
        self._ours = _trained_in(path)

    def refuse_users_files(self, taggers: Mapping[str, Tagger[Any]]) -> None:
        """Raise if one of `taggers`, or its figure, would take the place of a user's file."""
        ours = _files(self._path, self._ours)
        for path in _files(self._path, taggers):
            if path.exists() and path not in ours:
                raise InputError(
                    f"{path} is not as 'jetsieve train taggers' wrote it, so it may be your own, "
                    "and is never replaced. Move it away, or use another folder."
                )

    def reusable(self, fingerprints: Mapping[str, str], jets_digest: str) -> dict[str, Tagger[Any]]:
        """The taggers that an earlier call fitted just as this one would.

        Args:
            fingerprints: Of the settings and inputs of each tagger to fit, by name.
            jets_digest: Of the jets and their selection, which all taggers of a folder share.
        """
        earlier = _trained_in(self._destination) if self._overwrite else self._ours
        reusable = {}
        for name, tagger in earlier.items():
            if tagger.training["fingerprint"] == fingerprints.get(name):
                reusable[name] = tagger
            elif self._overwrite:
                continue
            elif name in fingerprints or tagger.training.get("jets_digest") != jets_digest:
                raise InputError(
                    f"{_model_file(self._path, name)} was fitted to other jets, with other "
                    "settings or by an earlier release. Use another folder, or --overwrite."
                )
        return reusable

    def save(self, name: str, tagger: Tagger[Any]) -> None:
        if self._overwrite:
            # An interrupted training with other settings may have left a figure of this name.
            _figure_file(self._destination, name).unlink(missing_ok=True)
        tagger.save(_model_file(self._destination, name))

    def draw(self, name: str, tagger: Tagger[Any]) -> None:
        """Draw a saved tagger's diagnostic figure, unless it is there."""
        path = _figure_file(self._destination, name)
        if isinstance(tagger, Variable) or path.exists():
            return
        from jetsieve.analysis.figures.style import save_figure
        from jetsieve.analysis.figures.taggers import diagnostic

        with suppress(NothingToShow):
            save_figure(lambda ax: diagnostic(tagger, ax=ax), [path])

    def finish(self, taggers: Mapping[str, Tagger[Any]]) -> None:
        """With `overwrite`, put `taggers` in the place of all that we wrote before."""
        if not self._overwrite:
            return
        # The old go first, so that old and new never lie side by side.
        for path in reversed(_files(self._path, self._ours)):
            path.unlink(missing_ok=True)
        # Copies, so that nothing needs fitting again if this is interrupted.
        for path in _files(self._destination, taggers):
            if path.exists():
                with replacing(self._path / path.relative_to(self._destination)) as scratch:
                    shutil.copyfile(path, scratch)
        shutil.rmtree(self._destination)


def _model_file(folder: Path, name: str) -> Path:
    return folder / f"{name}{storage.SUFFIX}"


def _figure_file(folder: Path, name: str) -> Path:
    return folder / "figures" / f"{name}.png"


def _files(folder: Path, taggers: Mapping[str, Tagger[Any]]) -> list[Path]:
    """Each tagger's file and then its figure, which only the tagger marks as ours."""
    paths = []
    for name, tagger in taggers.items():
        paths.append(_model_file(folder, name))
        if not isinstance(tagger, Variable):
            paths.append(_figure_file(folder, name))
    return paths


def _trained_in(folder: Path) -> dict[str, Tagger[Any]]:
    """The taggers that a training wrote.

    One that the user fitted has no fingerprint, and a copy that they keep has another name.
    """
    taggers = {}
    for path in sorted(folder.glob(f"*{storage.SUFFIX}")):
        try:
            tagger = load(path)
        except InputError:
            continue
        if "fingerprint" in tagger.training and could_be_named(tagger, path.stem):
            taggers[path.stem] = tagger
    return taggers
