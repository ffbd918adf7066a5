"""The lines of Python that give the numbers in a scene's panes."""

from collections.abc import Mapping

from .scene import Scene


def to_python(scene: Scene, sources: Mapping[str, str]) -> str:
    """`sources` holds what `gg.load` takes for each case, where that may be told."""
    lines = ["import glassgraph as gg", ""]
    names = dict.fromkeys(str(pane.slot.drawn.view.case) for pane in scene.panes)
    variables = {name: "case" if at == 1 else f"case_{at}" for at, name in enumerate(names, 1)}
    for name, variable in variables.items():
        opening = f"gg.load({sources[name]!r})" if name in sources else f"...  # your Case named {name!r}"
        lines.append(f"{variable} = {opening}")
    for at, pane in enumerate(scene.panes, 1):
        slot, asked = pane.slot, pane.slot.ask.subject
        case, index = variables[str(slot.drawn.view.case)], repr(asked.index)
        if slot.variant:
            before = scene.panes[at - 2].slot.ask.subject.index
            lines.append(
                f"edited, index = gg.what_if({case}, {before!r}, {list(scene.subject.view.edits)!r})"
            )
            case, index = "edited", "index"
        given = {"target": asked.target, "versus": asked.versus}
        keywords = {name: value for name, value in given.items() if value is not None} | slot.ask.settings
        arguments = [index, repr(pane.method), *(f"{name}={value!r}" for name, value in keywords.items())]
        lines.append(f"pane_{at} = {case}.explain({', '.join(arguments)})")
    return "\n".join([*lines, "print(pane_1.to_frame())", ""])
