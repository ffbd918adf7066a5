"""Where a case's gates come from: a file that came with it, one that an earlier fit left, or a new fit."""

import hashlib
import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open

from ..engine.examiner import Examiner
from ..engine.field import Progress
from ..engine.fingerprint import weights_hash
from ..engine.trace import Trace
from ..errors import GlassgraphError
from ..files import write_whole
from .gate_fitting import GateSettings, fit_gates
from .gates import Gates

VERSION = 1
MOST_KEPT = 32
"""Of the gates that were fitted with other settings than the defaults."""
DEFAULTS = GateSettings.model_validate({})

logger = logging.getLogger(__name__)


class GateStore:
    """A case's own gates are the last that were fitted to it, or else those that it was `given`."""

    def __init__(self, examiner: Examiner, given: Path | None) -> None:
        self._examiner, self._given, self._binding = examiner, given, examiner.binding
        self._fitting, self._fraction = threading.Lock(), 0.0
        self._in_memory: dict[tuple[str | None, GateSettings], Gates] = {}
        self._read: dict[Path, tuple[object, tuple[Gates, dict[str, str], str] | None]] = {}

    @cached_property
    def _weights(self) -> str:
        return weights_hash(self._binding)

    @cached_property
    def _paths(self) -> dict[str | None, Path]:
        """By predicted node type."""
        digests = {
            key: hashlib.sha256(f"{self._examiner.identity} {key}".encode()) for key in self._binding.first
        }
        folder = self._examiner.settings.gates
        return {key: folder / f"{digest.hexdigest()[:32]}.safetensors" for key, digest in digests.items()}

    def _stored(self, trace: Trace) -> tuple[Gates, str] | None:
        """The gates and their file's hash. A file that is damaged, or for other weights, is passed over."""
        for path in filter(None, (self._paths[trace.node_type], self._given)):
            try:
                status = path.stat()
            except OSError:
                continue
            stamp, (known, found) = (status.st_ino, status.st_mtime_ns), self._read.get(path, (None, None))
            if stamp != known:
                self._read[path] = stamp, (found := self._load(path))
            if found:
                gates, header, digest = found
                if self._header(trace.node_type).items() <= header.items():
                    return gates, digest
        return None

    def _header(self, node_type: str | None) -> dict[str, str]:
        return {"version": str(VERSION), "weights": self._weights, "node_type": node_type or ""}

    def _load(self, path: Path) -> tuple[Gates, dict[str, str], str] | None:
        like = self._binding.trace
        try:
            with safe_open(path, "pt") as file:
                header, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            report, digest = json.loads(header["report"]), hashlib.sha256(path.read_bytes()).hexdigest()
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            logger.warning("The gates in %s cannot be read, and are passed over: %s", path, error)
            return None
        on_device = {name: tensor.to(like.device, like.outputs.dtype) for name, tensor in tensors.items()}
        return Gates(on_device, report), header, digest

    def at_hand(self, trace: Trace, settings: GateSettings = DEFAULTS) -> Gates | None:
        if (gates := self._in_memory.get((trace.node_type, settings))) or settings != DEFAULTS:
            return gates
        stored = self._stored(trace)
        return stored[0] if stored else None

    def fingerprint(self) -> str:
        """Changes whenever the case's own gates do."""
        stored = [self._stored(trace) for trace in self._binding.first.values()]
        unsaved = [gates.report for (_, own), gates in list(self._in_memory.items()) if own == DEFAULTS]
        return hashlib.sha256(
            f"{self._examiner.identity} {[s and s[1] for s in stored]} {unsaved}".encode()
        ).hexdigest()

    def get(self, trace: Trace, settings: GateSettings, progress: Progress) -> Gates:
        """Default settings mean the case's own gates. Other settings mean gates fitted with those."""
        if gates := self.at_hand(trace, settings):
            return gates
        with self._turn(progress):
            if not (gates := self.at_hand(trace, settings)):
                gates = self._fit(trace, settings, progress)
                if settings == DEFAULTS:
                    self._adopt(gates, trace)
                else:
                    self._in_memory[trace.node_type, settings] = gates
                    for old in [key for key in self._in_memory if key[1] != DEFAULTS][:-MOST_KEPT]:
                        del self._in_memory[old]
        return gates

    def refit(self, trace: Trace, settings: GateSettings, progress: Progress, path: Path | None) -> Gates:
        """Fits gates that become the case's own; or that go to `path`, if there is one."""
        with self._turn(progress):
            gates = self._fit(trace, settings, progress)
            if path is None:
                self._adopt(gates, trace)
                return gates
            try:
                self._save(gates, trace, path)
            except OSError as error:
                self._adopt(gates, trace)
                raise GlassgraphError(
                    f"{path} cannot be written: {error.strerror}. The case keeps the gates as its own."
                ) from error
        return gates

    @contextmanager
    def _turn(self, progress: Progress) -> Iterator[None]:
        """One fit at a time. Whoever waits sees its progress, and can still cancel."""
        while not self._fitting.acquire(timeout=0.2):
            progress(self._fraction)
        try:
            yield
        finally:
            self._fitting.release()

    def _fit(self, trace: Trace, settings: GateSettings, progress: Progress) -> Gates:
        if self._examiner.settings.read_only:
            raise GlassgraphError("This server is read-only, so it fits no gates. Choose another method.")

        def report(fraction: float) -> None:
            self._fraction = fraction
            progress(fraction)

        return fit_gates(self._examiner, trace.node_type, settings, report)

    def _adopt(self, gates: Gates, trace: Trace) -> None:
        try:
            self._save(gates, trace, self._paths[trace.node_type])
            self._in_memory.pop((trace.node_type, DEFAULTS), None)
        except OSError as error:
            logger.warning("The gates cannot be stored, and last only until the program ends: %s", error)
            self._in_memory[trace.node_type, DEFAULTS] = gates

    def _save(self, gates: Gates, trace: Trace, path: Path) -> None:
        header = self._header(trace.node_type) | {"report": json.dumps(gates.report)}
        content = safetensors.torch.save({name: t.cpu() for name, t in gates.tensors.items()}, header)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
