"""A case on disk: a folder with a JSON manifest, safetensors weights and the data, and no pickle.

The other files are named after their checksums, and the manifest that lists them is put in place last by
one rename. So a save that is killed at any point leaves the old bundle or the new one, whole.
"""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Final, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError
from safetensors import SafetensorError
from torch import nn

from .case import Case
from .errors import GlassgraphError, unknown
from .files import UNFINISHED, write_whole
from .graphs import storage
from .graphs.catalog import AS_WRITTEN, DATA_SETS, FEATURIZERS, SMILES_SETS
from .graphs.graph_set import GraphSet, Names
from .models.architectures import Architecture
from .models.tasks import TaskName, main_output, run

VERSION: Final = 1
MANIFEST, GATES = "manifest.json", "gates.safetensors"
_REFERENCES = 5
# Everything that a save writes beside the manifest, be it a save that was killed.
_OUR_FILES = re.compile(rf"(weights|data)-[0-9a-f]{{16}}\.safetensors|{re.escape(UNFINISHED)}\d+")
# What a file with a good checksum but the wrong contents makes safetensors, torch or PyG raise.
_MISFITS = (SafetensorError, RuntimeError, LookupError, TypeError, ValueError, AttributeError, AssertionError)

Index = int | tuple[int, int] | tuple[str, int] | str
Checksum = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Card(_Record):
    """What a bundle says about its case."""

    name: str
    description: str = ""
    task: TaskName
    architecture: Architecture
    output: Literal[0] | None = None
    """0 if the model returns a tuple, whose first member is the task's."""
    data_set: str | None = None
    """A name in `graphs.catalog.DATA_SETS`. Without one, the data is stored in the bundle."""
    default_index: Index | None = None
    metrics: dict[str, float] = {}


class _StoredData(_Record):
    """A `GraphSet`, with a checksum in place of its graphs."""

    sha256: Checksum
    class_names: list[str] | None = None
    feature_names: Names | None = None
    edge_feature_names: list[str] | None = None
    edge_type_names: list[str] | None = None
    node_names: Names | None = None
    unit: str | None = None
    splits: dict[str, list[int]] | None = None
    featurizer: str | None = None


class _Reference(_Record):
    """Rows of the model's output on one graph: a SMILES, a position in the list, or the only graph."""

    graph: NonNegativeInt | str | None
    rows: list[NonNegativeInt]
    outputs: list[list[float]]


class _Manifest(Card):
    format: Literal["glassgraph-bundle"]
    version: Literal[1]
    weights_sha256: Checksum
    references: list[_Reference] = Field(min_length=1)
    data: _StoredData | None = None
    featurizer: str | None = None
    """For a named set of molecules. A bundle that gives none was trained on the SMILES as written."""


@dataclass(frozen=True)
class Bundle:
    card: Card
    model: nn.Module
    graphs: GraphSet
    folder: Path | None = None
    """Where it was read from."""

    def to_case(self, device: str | torch.device | None = None) -> Case:
        graphs = self.graphs
        return Case(
            self.model,
            graphs.data,
            self.card.task,
            output=self.card.output,
            device=device,
            class_names=graphs.class_names,
            feature_names=graphs.feature_names,
            edge_feature_names=graphs.edge_feature_names,
            edge_type_names=graphs.edge_type_names,
            node_names=graphs.node_names,
            unit=graphs.unit,
            featurize=FEATURIZERS[graphs.featurizer] if graphs.featurizer else None,
            name=self.card.name,
            description=self.card.description,
            default_index=self.card.default_index,
            splits=graphs.splits,
            gates=self.folder and self.folder / GATES,
        )


def is_bundle(folder: Path) -> bool:
    """Whether it is meant to be one, be it damaged."""
    with suppress(OSError):
        return any(path.name == MANIFEST or _is_ours(path) for path in folder.iterdir())
    return False


def check_destination(folder: str | Path, overwrite: bool = False) -> None:
    """Refuse a folder that `save` would refuse; call it before long work."""
    folder = Path(folder)
    # Other programs have files named manifest.json too.
    if (folder / MANIFEST).is_file() and any(map(_is_ours, folder.iterdir())):
        if not overwrite:
            raise GlassgraphError(f"{folder} already holds a bundle. Choose another folder, or overwrite it.")
    elif folder.exists() and not (
        folder.is_dir() and all(_is_ours(path) or path.name == GATES for path in folder.iterdir())
    ):
        raise GlassgraphError(f"{folder} exists and is not a bundle. Choose a new or empty folder.")


def save(bundle: Bundle, folder: str | Path, overwrite: bool = False) -> None:
    """Write the bundle, whose model must be in eval mode on the CPU. Only a bundle is ever overwritten."""
    folder = Path(folder)
    check_destination(folder, overwrite)
    weights = {name: tensor.contiguous() for name, tensor in bundle.model.state_dict().items()}
    contents = {"weights": safetensors.torch.save(weights)}
    data = None
    if bundle.card.data_set is None:
        contents["data"] = storage.to_bytes(bundle.graphs.data)
        words = {f.name: getattr(bundle.graphs, f.name) for f in fields(GraphSet) if f.name != "data"}
        data = _StoredData(sha256=_checksum(contents["data"]), **words)
    manifest = _Manifest(
        **{name: getattr(bundle.card, name) for name in Card.model_fields},
        format="glassgraph-bundle",
        version=VERSION,
        weights_sha256=_checksum(contents["weights"]),
        references=_references(bundle),
        data=data,
        featurizer=bundle.graphs.featurizer if data is None else None,
    )
    files = {_file_name(role, _checksum(content)): content for role, content in contents.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_whole(folder / name, content)
        write_whole(folder / MANIFEST, _manifest_text(manifest).encode())
        for path in folder.iterdir():
            if _is_ours(path) and path.name not in files:
                path.unlink()
    except OSError as error:
        raise GlassgraphError(
            f"{folder} cannot be written: {error.strerror}. Choose another folder."
        ) from error


def read(folder: str | Path) -> Bundle:
    """Rebuild the model and the data, and check that they still give the recorded outputs."""
    folder = Path(folder)
    manifest = _read_manifest(folder)
    try:
        weights = safetensors.torch.load(_read_file(folder, "weights", manifest.weights_sha256))
        # On the meta device, building allocates nothing and leaves the caller's generator alone.
        with torch.device("meta"):
            model = manifest.architecture.build().eval()
        model.load_state_dict(weights, assign=True)
        graphs = _read_graphs(folder, manifest)
        for reference in manifest.references:
            outputs = _outputs(model, graphs, reference.graph)[reference.rows]
            expected = torch.tensor(reference.outputs, dtype=outputs.dtype)
            tolerance = 1e-4 * expected.abs().max().item()
            if outputs.shape != expected.shape or not outputs.allclose(expected, 0, max(tolerance, 1e-5)):
                raise _damaged(folder, "its model no longer gives the outputs that were recorded with it")
    except _MISFITS as error:
        raise _damaged(folder, f"its parts do not fit together ({' '.join(str(error).split())})") from error
    return Bundle(_card(manifest), model, graphs, folder.absolute())


def peek(folder: str | Path) -> tuple[Card, bool]:
    """The card, and whether the model takes SMILES, from the manifest alone."""
    manifest = _read_manifest(Path(folder))
    return _card(manifest), isinstance(manifest.references[0].graph, str)


def _card(manifest: _Manifest) -> Card:
    return Card(**{name: getattr(manifest, name) for name in Card.model_fields})


def _read_manifest(folder: Path) -> _Manifest:
    if not is_bundle(folder):
        raise GlassgraphError(f"{folder} is not a bundle: it has no {MANIFEST}. Give a bundle's own folder.")
    if not (folder / MANIFEST).is_file():
        raise _damaged(folder, f"{MANIFEST} is missing")
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read as JSON") from error
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise GlassgraphError(
            f"The bundle {folder} is from a newer release (format {version}; this one reads {VERSION}). "
            "Upgrade Glassgraph."
        )
    try:
        return _Manifest.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "its top level"
        raise _damaged(folder, f"{MANIFEST} is wrong at {place} ({problem['msg']})") from None


def _read_graphs(folder: Path, manifest: _Manifest) -> GraphSet:
    featurizer = manifest.featurizer if manifest.data is None else manifest.data.featurizer
    if featurizer not in (None, *FEATURIZERS):
        raise unknown("featuriser", featurizer, FEATURIZERS)
    if manifest.data_set in SMILES_SETS:
        return SMILES_SETS[manifest.data_set](as_written=featurizer in (None, *AS_WRITTEN))
    if manifest.data_set is not None:
        if manifest.data_set not in DATA_SETS:
            raise unknown("data set", manifest.data_set, DATA_SETS)
        return DATA_SETS[manifest.data_set]()
    if manifest.data is None:
        raise _damaged(folder, f"{MANIFEST} gives neither data nor the name of a data set")
    data = storage.from_bytes(_read_file(folder, "data", manifest.data.sha256))
    return GraphSet(data, **manifest.data.model_dump(exclude={"sha256"}))


def _read_file(folder: Path, role: str, checksum: str) -> bytes:
    name = _file_name(role, checksum)
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from error
    if _checksum(content) != checksum:
        raise _damaged(folder, f"{name} does not match its checksum")
    return content


def _references(bundle: Bundle) -> list[_Reference]:
    graphs = bundle.graphs
    keys: list[int | str | None] = [None]
    if graphs.featurizer and bundle.card.data_set and isinstance(bundle.card.default_index, str):
        # A named set may list other molecules on another computer, and none of it is copied here.
        keys = [bundle.card.default_index]
    elif isinstance(graphs.data, list):
        positions = range(min(_REFERENCES, len(graphs.data)))
        # Through the SMILES, so that a changed featuriser is noticed too.
        keys = [graphs.data[position].smiles if graphs.featurizer else position for position in positions]
    references = []
    for key in keys:
        outputs = _outputs(bundle.model, graphs, key)
        if not outputs.isfinite().all():
            raise GlassgraphError("The model's outputs are not finite, so it is not saved. Check the data.")
        rows = torch.linspace(0, len(outputs) - 1, _REFERENCES).long().unique().tolist()
        references.append(_Reference(graph=key, rows=rows, outputs=outputs[rows].tolist()))
    return references


@torch.no_grad()
def _outputs(model: nn.Module, graphs: GraphSet, key: int | str | None) -> torch.Tensor:
    if isinstance(key, str):
        return main_output(run(model, FEATURIZERS[str(graphs.featurizer)](key)))
    return main_output(run(model, graphs.data if key is None else graphs.data[key]))


def _manifest_text(manifest: _Manifest) -> str:
    """One top-level field a line: full indentation would give every name and position its own."""
    content = manifest.model_dump(mode="json", exclude=None if manifest.featurizer else {"featurizer"})
    lines = (
        f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in content.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _is_ours(path: Path) -> bool:
    return _OUR_FILES.fullmatch(path.name) is not None


def _file_name(role: str, checksum: str) -> str:
    return f"{role}-{checksum[:16]}.safetensors"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _damaged(folder: Path, cause: str) -> GlassgraphError:
    return GlassgraphError(
        f"The bundle {folder} is damaged: {cause}. Restore it from a copy, or save it again."
    )
