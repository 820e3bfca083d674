"""Writes the folder argv[1] as the archive argv[2], whose every date is argv[3] in seconds.

It has no data descriptors, which a streaming writer would add and an index may refuse.
"""

import shutil
import sys
import time
import zipfile
from pathlib import Path

folder, output, seconds = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
# The wheel format asks for its metadata last.
names.sort(key=lambda name: (name.parts[0].endswith(".dist-info"), name.name == "RECORD", name))
with zipfile.ZipFile(output, "w") as archive:
    for name in names:
        status = (folder / name).stat()
        entry = zipfile.ZipInfo(str(name), time.gmtime(seconds)[:6])
        entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, status.st_size
        entry.external_attr = (0o100755 if status.st_mode & 0o100 else 0o100644) << 16
        with open(folder / name, "rb") as source, archive.open(entry, "w") as packed:
            shutil.copyfileobj(source, packed)
