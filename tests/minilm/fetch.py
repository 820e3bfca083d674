"""Downloads all-MiniLM-L6-v2, in fp32 and in int8, unless the folder has it already."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

FILES = ["tokenizer.json", "onnx/model.onnx", "onnx/model_quantized.onnx"]


def main(folder: Path) -> None:
    for name in FILES:
        if not (folder / name).is_file():
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
