"""Says where the package named by argv[1] is, without importing it, and which files that answer rests on."""

import importlib.util
import json
import os
import site
import sys

top, *below = sys.argv[1].split(".")
spec = importlib.util.find_spec(top) if top else None
if spec is None:
    tops = []
elif spec.submodule_search_locations is not None:
    tops = list(spec.submodule_search_locations)
else:
    tops = [os.path.dirname(spec.origin)] if spec.has_location and spec.origin else []
# find_spec would import the parents of a dotted name.
candidates = [os.path.abspath(os.path.join(folder, *below)) for folder in tops]

sites = site.getsitepackages() + [site.getusersitepackages()]
watched = [sys.executable, os.path.join(sys.prefix, "pyvenv.cfg"), *sys.path, *sites, *candidates]
for folder in filter(os.path.isdir, set(sys.path + sites)):
    watched.append(os.path.join(folder, top))
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else []:
        path = os.path.join(folder, name)
        if name.startswith(("__editable__", "sitecustomize.", "usercustomize.")):
            watched.append(path)
        if name.endswith(".pth") and os.path.isfile(path) and os.access(path, os.R_OK):
            # A folder that it names joins sys.path as soon as it exists.
            with open(path, errors="replace") as lines:
                named = [line.strip() for line in lines if not line.startswith(("#", "import"))]
            watched += [path, *(os.path.join(folder, line) for line in named)]

answer = {
    "folders": list(dict.fromkeys(filter(os.path.isdir, candidates))),
    "prefix": sys.prefix,
    "sites": site.getsitepackages(),
    "all_sites": [path for path in sys.path if path.endswith(("/site-packages", "/dist-packages"))],
    "watched": [os.path.abspath(path) for path in watched if path],
}
print("\nxtask-answer " + json.dumps(answer))
