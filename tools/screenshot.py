"""Make the README's picture: run tools/screenshot_project on stand-in GPUs, and photograph report.html.

python tools/screenshot.py docs/report.png

The run is real, on the host backend. The GPUs are only entries in an inventory, and the failure is staged.
Needs Chromium, pngquant, and pytest beside hwmatrix.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.errors import Exit

PROJECT = Path(__file__).parent / "screenshot_project"
SIZE = "1200,742"
VIEW = "theme=light&rows=dtype&columns=hardware"


def run_project(scratch: Path) -> Path:
    """Gives its report.html. In a copy and with a history of its own, no earlier run shows in it."""
    project = shutil.copytree(PROJECT, scratch / "project")
    settings = {
        "HWMATRIX_INVENTORY": str(project / "inventory.yaml"),
        "HWMATRIX_HISTORY": str(scratch / "history.db"),
        "HWMATRIX_HOME": str(scratch / "home"),
        "HWMATRIX_LOCK_DIR": str(scratch / "locks"),
    }
    command = [sys.executable, "-m", "orchestrator", "run", "--jobs", "2", "--out", "out"]
    code = subprocess.run(command, cwd=project, env=os.environ | settings, check=False).returncode
    if code != Exit.FAILED:
        sys.exit(f"the run should end with the staged failure, but exited with {code}")
    return project / "out" / "report.html"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", type=Path)
    picture = parser.parse_args().picture.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        page = run_project(Path(scratch))
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", f"--user-data-dir={scratch}/profile"]
        shot = ["--disable-lcd-text", f"--window-size={SIZE}", f"--screenshot={picture}"]
        subprocess.run([*browser, *shot, f"{page.as_uri()}#{VIEW}"], check=True, capture_output=True)
    subprocess.run(["pngquant", "--nofs", "--force", "--output", picture, picture], check=True)


if __name__ == "__main__":
    main()
