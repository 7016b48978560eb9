"""A shell script that prints what the cell's Python has installed. Builders run it too."""

#: For any Python 3 as `python -c`, with or without importlib.metadata.
PROGRAM = """
import glob, json, os, platform, re, sys
packages = {}
for folder in filter(os.path.isdir, sys.path):
    for entry in sorted(os.listdir(folder)):
        for name in ("METADATA", "PKG-INFO", "") if entry.endswith((".dist-info", ".egg-info")) else ():
            path = os.path.join(folder, entry, name).rstrip("/")
            if os.path.isfile(path):
                lines = open(path, "rb").read(4096).decode("utf-8", "replace").splitlines()
                fields = dict(line.split(": ", 1) for line in reversed(lines) if ": " in line)
                packages.setdefault(fields.get("Name", ""), fields.get("Version", ""))
                break
packages.pop("", None)
origins = [os.path.basename(path) for path in glob.glob(glob.escape(sys.prefix) + "/conda-meta/*.json")]
for path in glob.glob(glob.escape(sys.prefix) + "/lib/*/*-packages/*.dist-info/direct_url.json"):
    origins += re.findall(r"commit_id.: ?.([0-9a-f]+)", open(path, "rb").read().decode("utf-8", "replace"))
found = {"python": platform.python_version(), "prefix": sys.prefix, "packages": packages}
print(json.dumps(dict(found, origins=sorted(origins))))
"""
#: Sets $python to what cells mean by Python, or to nothing.
FIND_PYTHON = """
python=
for name in python python3; do
    if "$name" -S -c 'import sys; sys.exit(sys.version_info[0] < 3)' 2>/dev/null; then
        python=$(command -v "$name")
        break
    fi
done
"""
SCRIPT = f"""{FIND_PYTHON}if [ -n "$python" ]; then (cd / && "$python" -c '{PROGRAM}'); else echo '{{}}'; fi"""
