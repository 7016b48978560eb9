"""Time hwmatrix side by side with what it replaces, and print the ratios.

python benchmarks/compare.py [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

from containers import cold, edit, runners, trivial
from harness import Bench
from rebuilds import cache, compiled
from scheduling import listing, packing, scale

COMPARISONS = {each.__name__: each for each in (listing, scale, trivial, runners, edit, compiled, cache, packing, cold)}

if unknown := set(sys.argv[1:]) - set(COMPARISONS):
    raise SystemExit(f"no comparison is called {', '.join(unknown)}; choose among {', '.join(COMPARISONS)}")
for name in sys.argv[1:] or COMPARISONS:
    with tempfile.TemporaryDirectory() as folder:
        COMPARISONS[name](Bench(Path(folder)))
