"""Knows which files a document's source consists of, and opens the same frames again."""

from contextlib import suppress
from dataclasses import replace

from maskscope.app.media.opening import GL_DEMO, SourceOptions, files_of, names_no_file, open_source
from maskscope.app.media.pictures import PictureSource
from maskscope.app.media.source import Source
from maskscope.app.projects.fingerprints import (
    ChangedPicturesError,
    Fingerprint,
    fingerprint_of,
    recognise,
)
from maskscope.app.projects.prompt_pictures import PromptPictures
from maskscope.app.projects.sources import address_of
from maskscope.interop.frames.colour import Levels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import PictureLink


class DocumentSource:
    """The source that `text` names. `fingerprint` is given if a project has stored one."""

    def __init__(self, text: str | None, fingerprint: Fingerprint | None = None) -> None:
        self.text, self.address, self._fingerprint = text, address_of(text), fingerprint
        self.pictures = PromptPictures(self._open_again)
        self.options = SourceOptions()  # these give the frames that were opened
        self.can_open_again = False

    def use(self, source: Source) -> None:
        """Notes what the opened source plays."""
        self.can_open_again = not source.live and self.text not in (None, GL_DEMO)
        self.use_levels(source.chosen_levels)
        if isinstance(source, PictureSource):
            self.options = replace(
                self.options, pictures=tuple(source.paths), first_pages_only=True
            )

    def use_levels(self, levels: Levels | None) -> None:
        if levels != self.options.levels:
            self.options = replace(self.options, levels=levels)
            self.pictures.outdate()

    def link_to(self, picture: Picture) -> Picture | PictureLink:
        """Returns what a prompt is to keep of its picture."""
        return self.pictures.link_to(picture) if self.can_open_again else picture

    def read_picture(self, frame: int) -> Picture:
        if not self.can_open_again:
            raise InputError("This needs other frames, which a live source cannot give again.")
        return self.pictures.read(frame)

    def _open_again(self) -> Source:
        assert self.text is not None
        if not self.is_unchanged():
            raise InputError(f"{self.text} has changed since it was opened; open it again.")
        return open_source(self.text, options=self.options)[0]

    def take_fingerprint(self) -> Fingerprint:
        """Returns the fingerprint, computed once. Call it when the source opens."""
        if self._fingerprint is None:
            self._fingerprint, own = Fingerprint(), self.options
            if self.address and not names_no_file(self.address):
                with suppress(OSError):  # the prompts must be saved even if the source has gone
                    files = own.pictures or files_of(self.address)
                    self._fingerprint = fingerprint_of(self.address, files)
        return self._fingerprint

    def is_unchanged(self, allows_additions: bool = True) -> bool:
        """Returns False if the content no longer matches the fingerprint that was taken."""
        if not (self.address and self._fingerprint and self._fingerprint.digest):
            return True
        try:
            match = recognise(self._fingerprint, self.address)
        except OSError:  # opening the source reports the error
            return True
        except ChangedPicturesError:
            return False
        if match is None or match.fingerprint != self._fingerprint:
            return False
        return allows_additions or not match.notes
