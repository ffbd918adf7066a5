"""`glassgraph check`."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .arguments import CaseName, DataFile
from .waiting import importing


def check(case: CaseName, data: DataFile = None) -> None:
    """Say which methods apply to a case, and what its inputs and outputs were taken to mean."""
    with importing():
        from ..intake.opening import load
        from ..service.understanding import understood

    opened, console = load(case, data=data), Console()
    table = Table("Method", "Applies", "Why not", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for method, reason in opened.methods().items():
        table.add_row(Text(method), Text("no", "red") if reason else Text("yes", "green"), Text(reason or ""))
    console.print(table)
    console.print(Text("What was understood", "bold"))
    for line in understood(opened):
        console.print(Text(line), soft_wrap=True)
