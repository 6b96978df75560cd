"""Pickle work for another process, with the source that lowering its models will need."""

import dataclasses
import io
import marshal
import pickle
import weakref
from collections.abc import Mapping
from types import CodeType
from typing import Any

import cloudpickle

from ppl.errors import ModelError
from ppl.lang.lowering.source import add_versions, versions_of
from ppl.lang.model import body_of, model

_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def _sent_class(number: int) -> type:
    return _sent_classes[number]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, received: Mapping[type, int]) -> None:
        super().__init__(buffer)
        self.received = received
        self.classes: dict[type, int] = {}
        self.files: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if body := body_of(value):  # a copy of the decorator's code would not be recognised
            return model, (body,)
        if value is dataclasses.MISSING:
            return getattr, (dataclasses, "MISSING")
        if isinstance(value, CodeType):  # cloudpickle may leave out the file's name
            self.files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, type) and value in self.received:
            # A class that went back by value would overwrite the user's methods with copies.
            return _sent_class, (self.received[value],)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes[value], _sent_classes[id(value)] = id(value), value
        return reduced


def packed(work: object) -> bytes:
    pickler = _Pickler(buffer := io.BytesIO(), {})
    try:
        pickler.dump(work)
    except (TypeError, pickle.PicklingError) as error:
        raise ModelError(
            f"the model, or something that it uses, cannot be sent to a worker ({error}). Pass "
            "plain data, such as a list in place of a generator or a file, or use jobs=1."
        ) from error
    pickler.dump((dict(pickler.classes), {file: versions_of(file) for file in pickler.files}))
    return buffer.getvalue()


class Received:
    """Work, as a worker has it."""

    def __init__(self, parcel: bytes) -> None:
        unpickler = pickle.Unpickler(io.BytesIO(parcel))
        self.work = unpickler.load()
        self._classes, sources = unpickler.load()
        for file, texts in sources.items():
            add_versions(file, texts)

    def reply(self, result: object) -> bytes:
        """For `pickle.loads`, in the process that sent the work."""
        _Pickler(buffer := io.BytesIO(), self._classes).dump(result)
        return buffer.getvalue()
