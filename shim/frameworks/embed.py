"""embed.py SOURCE... OUTPUT: writes a C++ file that has each source as a string.

That of kv_caches.py is named kKvCachesSource.
"""

import sys
from pathlib import Path

*sources, output = map(Path, sys.argv[1:])
strings = [
    f"extern const char k{source.stem.title().replace('_', '')}Source[] = "
    f'R"python({source.read_text()})python";\n'
    for source in sources
]
output.write_text(f"namespace gpumem::shim {{\n{''.join(strings)}}}\n")
