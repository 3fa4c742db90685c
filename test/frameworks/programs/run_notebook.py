"""Runs a notebook in a real Jupyter kernel, on loopback, and saves it with its outputs.

python run_notebook.py KERNEL FILE < CELLS_AS_JSON
"""

import asyncio
import json
import sys

import nbclient
import nbformat


class Client(nbclient.NotebookClient):
    def process_message(self, message, cell, index):
        if message["content"].get("text", "").startswith("interrupt me"):
            asyncio.ensure_future(self.km.interrupt_kernel())
        return super().process_message(message, cell, index)


def note_status(cell, execute_reply, **_):
    cell.metadata["status"] = execute_reply["content"]["status"]


kernel, file = sys.argv[1:]
notebook = nbformat.v4.new_notebook(
    cells=list(map(nbformat.v4.new_code_cell, json.load(sys.stdin)))
)
options = {"startup_timeout": 300, "iopub_timeout": 60, "on_cell_executed": note_status}
Client(notebook, kernel_name=kernel, allow_errors=True, **options).execute()
nbformat.write(notebook, file)
