"""`glassgraph check`."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .arguments import CaseName, DataFile
from .waiting import importing


def check(case: CaseName, data: DataFile = None) -> None:
    """Say which methods apply to a case, and why the others do not."""
    with importing():
        from ..intake.opening import load

    table = Table("Method", "Applies", "Why not", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for method, reason in load(case, data=data).methods().items():
        table.add_row(Text(method), Text("no", "red") if reason else Text("yes", "green"), Text(reason or ""))
    Console().print(table)
