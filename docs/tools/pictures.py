"""Make top.svg and timeline.svg in docs/images from a real instance, whose four GPUs are only declared."""

import asyncio
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from lwj.client import connect
from lwj_cmd.top.app import Top

IMAGES = Path(__file__).resolve().parent.parent / "images"
GPUS = {"name": "gpu", "addresses": list("0123"), "memory": ["80G"] * 4, "models": ["A100-SXM4"] * 4}

# It stands in for every program: it prints a falling loss for some seconds, and run 5 diverges.
TRAIN = """
import itertools, random, sys, time
run = int(sys.argv[-1])
rng = random.Random(run)
for step in range(1, 1 + (rng.randint(8, 16) if run < 200 else run - 200)):
    loss = 0.3 + 2.5 / step**0.7 + rng.random() / 30
    print(f"step {step * 100:>5}   loss {loss:.4f}   accuracy {1 - loss / 3.2:.3f}", flush=True)
    time.sleep(0.4)
    if run == 5 and step == 6:
        sys.exit("the loss is NaN")
"""
SCENE = """
lwj submit -J tokenize -c 6 --mem 24G python train.py --seed 208
lwj submit -J finetune --after 1 -g 1 -c 4 --mem 48G python train.py --seed 400
lwj submit -J embed --gpu-mem 20G -c 2 --mem 8G python train.py --seed 400
lwj submit -J probe --gpu-mem 40G -c 2 --mem 8G python train.py --seed 400
lwj submit -J sweep --array 0-199 -g 1 -c 2 --mem 16G python train.py --seed {{index}}
lwj submit -J report --after-any 5-204 python report.py
lwj submit -J ablation --hold -n 2 -g 2 -c 4 --mem 32G python train.py --seed 400
lwj wait 5-12
"""


def lwj(*words: str) -> str:
    return subprocess.check_output(["lwj", *words], text=True).strip()


async def photograph() -> str:
    with connect() as client:
        app = Top(client)
        async with app.run_test(size=(124, 35)) as pilot:
            await pilot.pause(2)
            picture = app.export_screenshot(title="lwj top")
    # The picture should fetch no font, and look the same with whichever one a viewer has.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    return picture.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("train.py").write_text(TRAIN)
        Path("gpus").write_text(f"#!/bin/sh\necho '{json.dumps(GPUS)}'\n")
        Path("gpus").chmod(0o700)
        shape = "--cores", "16", "--mem", "256G", "--gpu-discovery", "./gpus"
        os.environ["FLUX_URI"] = lwj("start", "--detach", *shape)
        try:
            subprocess.run(SCENE, shell=True, capture_output=True, check=False)
            time.sleep(1)
            (IMAGES / "top.svg").write_text(asyncio.run(photograph()))
            lwj("timeline", "-O", str(IMAGES / "timeline.svg"))
        finally:
            lwj("stop", "--force")


if __name__ == "__main__":
    main()
