import subprocess
import sys

# In a process of its own, since only the first look-up can go wrong.
RACE = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import uv
from orchestrator.packages.uv import uv_path

sys.setswitchinterval(1e-6)
together = threading.Barrier(8)
with ThreadPoolExecutor(8) as pool:
    assert len(set(pool.map(lambda _: (together.wait(), uv_path())[1], range(8)))) == 1
"""


def test_builds_that_start_together_all_find_uv():
    done = subprocess.run([sys.executable, "-c", RACE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
