"""Lists the requirements that this interpreter does not meet.

They are those of the package in the folder argv[1], and the further arguments.
"""

from __future__ import annotations

import importlib
import json
import shutil
import sys
from importlib import metadata

# pip is there, since it installs the package. `packaging` itself may not be.
requirements = importlib.import_module("pip._vendor.packaging.requirements")

# A build finds these on PATH too.
PROGRAMS = ("cmake", "ninja")

folder, *wanted = sys.argv[1:]
for package in metadata.distributions(path=[folder]):
    wanted += package.requires or []

unmet = []
for text in dict.fromkeys(wanted):
    try:
        requirement = requirements.Requirement(text)
    except requirements.InvalidRequirement:
        unmet.append(f"`{text}` (no valid requirement)")
        continue
    if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        continue
    try:
        version = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        if requirement.name.lower() not in PROGRAMS or not shutil.which(requirement.name):
            unmet.append(f"`{text}`")
        continue
    if not requirement.specifier.contains(version, prereleases=True):
        unmet.append(f"`{text}` (it has {version})")
print("\nxtask-answer " + json.dumps(unmet))
