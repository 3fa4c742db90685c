"""embed.py SOURCE OUTPUT: writes a C++ file that has helper.py as a string."""

import sys
from pathlib import Path

source, output = map(Path, sys.argv[1:])
text = f'R"python({source.read_text()})python"'
output.write_text(f"namespace gpumem::shim {{ extern const char kHelperSource[] = {text}; }}\n")
