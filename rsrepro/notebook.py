"""Executing a target's notebook: through papermill, or directly where there is no Jupyter."""

import builtins
import json
import logging
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

lazy import papermill
lazy from jupyter_client.kernelspec import KernelSpecManager
lazy from jupyter_client.manager import AsyncKernelManager

from rsrepro import errors
from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.files import replacing
from rsrepro.settings import NOTEBOOKS, Settings, project_path

TARGETS = {
    "table1": "table1_ships_comparison.ipynb",
    "table2": "table2_cars_and_planes_comparison.ipynb",
    "table3": "table3_ws_ablation.ipynb",
    "table4": "table4_modules_ablation.ipynb",
    "dsconv-cbam": "dsconv_cbam.ipynb",
    "sk-yolov3": "sk_yolov3.ipynb",
    "balance-factor": "balance_factor.ipynb",
    "ladder": "ladder_to_fast_recipe.ipynb",
}


def find(target: str) -> Path:
    if target not in TARGETS:
        raise InputError(f"No target is named {target!r}. The targets are: {', '.join(TARGETS)}.")
    return NOTEBOOKS / TARGETS[target]


def run_directly(notebook: Path, settings: Settings) -> None:
    """Run the code cells in this process, with `settings` after the parameters cell."""
    variables: dict[str, Any] = {"__name__": "__main__"}
    for index, cell in enumerate(json.loads(notebook.read_bytes())["cells"]):
        if cell["cell_type"] == "code":
            exec(
                compile("".join(cell["source"]), f"{notebook.name}, cell {index}", "exec"),
                variables,
            )
        if "parameters" in cell["metadata"].get("tags", []):
            variables |= asdict(settings)


def run_with_papermill(notebook: Path, settings: Settings) -> None:
    """Run it in a kernel of this interpreter, and keep the executed copy under `runs`."""

    class OwnKernel(AsyncKernelManager):
        """Searches no folders, so "python3" is ipykernel's own and not a user's of that name."""

        def __init__(self, **options: Any) -> None:
            if os.name == "posix":  # Sockets in a private folder, and no open port.
                options |= {"transport": "ipc", "ip": f"{private}/kernel"}
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

    logging.getLogger("papermill").setLevel(logging.ERROR)
    os.environ.pop("MPLBACKEND", None)  # The kernel then draws into the notebook.
    copy = project_path(settings.runs) / "notebooks" / f"{notebook.stem}-{settings.scale}.ipynb"
    with tempfile.TemporaryDirectory() as private, replacing(copy) as partial:
        try:
            executed = papermill.execute_notebook(
                notebook,
                None,  # papermill would read braces in a path as a template.
                asdict(settings),
                kernel_name="python3",
                kernel_manager_class=OwnKernel,
                # Shutting down interrupts the kernel, which would sometimes log that as an error.
                extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                progress_bar=False,
                stdout_file=sys.stdout,
                stderr_file=sys.stderr,
                coalesce_streams=True,
            )
        except papermill.PapermillExecutionError as error:
            raise _as_raised(error.ename, error.evalue) or error from None
        partial.write_text(json.dumps(executed, indent=1), encoding="utf-8")
    print(f"Executed notebook: {copy}")


def _as_raised(name: str, message: str) -> BaseException | None:
    """A kernel's exception, if it is one that the command explains without a traceback."""
    kind = getattr(errors, name, None) or getattr(builtins, name, Exception)
    return kind(message) if issubclass(kind, InputError | OutOfTimeError | OSError) else None
