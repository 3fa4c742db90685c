"""assemble.py OUTPUT HTML CSS SCRIPT...: writes a C file that has them as one page."""

import base64
import hashlib
import sys
from pathlib import Path

output = Path(sys.argv[1])
html, css, *scripts = (Path(name).read_text(encoding="utf-8") for name in sys.argv[2:])
script = '"use strict";\n' + "\n".join(scripts)
# The page's policy lets no other script run.
digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
page = html.replace("@DIGEST@", digest).replace("@STYLE@", css).replace("@SCRIPT@", script)

parts = dict(zip(["gpumem_page_start", "gpumem_page_end"], page.split("@DATA@")))
with output.open("w") as file:
    for name, text in parts.items():
        escaped = "".join(f"\\{byte:03o}" for byte in text.encode())
        print(f'const char {name}[] = "{escaped}";', file=file)
