"""Make the pictures in docs/images from a real instance, whose four GPUs are only declared.

Given a folder, it also puts a picture of each view of `lwj web` there, at both widths and in both themes.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from lwj.client import connect
from lwj_cmd.top.app import Top

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "t"))
from browser import chromium, lwj_web  # noqa: E402

IMAGES = ROOT / "docs" / "images"
VIEWS = {
    "overview": "/",
    "timeline": "/timeline",
    "jobs": "/jobs",
    "job": "/jobs/2",
    "sweep": "/sweeps/5?x=lr&y=loss&colour=batch&sort=loss",
}
SIZES = {"wide": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}
GPUS = {"name": "gpu", "addresses": list("0123"), "memory": ["80G"] * 4, "models": ["A100-SXM4"] * 4}

# It stands in for every program: it prints a falling loss for some seconds, and run 5 diverges.
TRAIN = r"""
import math, os, random, sys, time
import lwj
given = dict(zip(sys.argv[1::2], map(float, sys.argv[2::2])))
run = int(os.environ.get("LWJ_ARRAY_INDEX", -1))
rng = random.Random(run)
floor = 0.3 + math.log10(given.get("--lr", 0.003) / 0.003) ** 2 / 6 + 8 / given.get("--batch", 64)
for step in range(1, 1 + int(given.get("--steps") or rng.randint(8, 12))):
    loss = floor + 2.5 / step**1.5 + rng.random() / 30
    accuracy = 1 - loss / 4.2
    print(f"step {step * 100:>5}   loss \033[32m{loss:.4f}\033[0m   accuracy {accuracy:.3f}", flush=True)
    lwj.report(loss=loss, accuracy=accuracy)
    time.sleep(0.4)
    if run == 5 and step == 6:
        sys.exit("the loss is NaN")
"""
SCENE = """
lwj submit -J tokenize -c 6 --mem 24G python train.py --steps 8
lwj submit -J finetune --after 1 -g 1 -c 4 --mem 48G python train.py --steps 900
lwj submit -J embed --gpu-mem 20G -c 2 --mem 8G python train.py --steps 900
lwj submit -J probe --gpu-mem 40G -c 2 --mem 8G python train.py --steps 900
lwj submit -J sweep --grid seed=1..6 --grid batch=32,128 --grid lr=1e-4,1e-3,1e-2,1e-1 -g 1 -c 2 --mem 16G \\
    python train.py --seed {{seed}} --batch {{batch}} --lr {{lr}}
lwj submit -J report --after-any 5-52 python report.py
lwj submit -J ablation --hold -n 2 -g 2 -c 4 --mem 32G python train.py --steps 900
lwj wait 5-20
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


def photograph_page(folder: Path | None) -> None:
    with lwj_web() as web, chromium() as browser:

        def take(view: str, size: str, theme: str, path: Path, *, whole: bool = False) -> None:
            with browser.new_context(viewport=SIZES[size], color_scheme=theme) as context:
                page = context.new_page()
                page.goto(web.link_to(VIEWS[view]))
                page.wait_for_selector("main .card")
                page.wait_for_function("() => !document.body.innerText.includes('Loading')")
                page.screenshot(path=path, full_page=whole)

        take("overview", "wide", "light", IMAGES / "web.png")
        take("sweep", "wide", "dark", IMAGES / "web-sweep.png")
        for view, size, theme in product(VIEWS, SIZES, ("light", "dark")) if folder else ():
            take(view, size, theme, folder / f"{view}-{size}-{theme}.png", whole=True)


def main() -> None:
    every_view = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("train.py").write_text(TRAIN)
        Path("gpus").write_text(f"#!/bin/sh\necho '{json.dumps(GPUS)}'\n")
        Path("gpus").chmod(0o700)
        shape = "--cores", "16", "--mem", "256G", "--gpu-discovery", "./gpus", "--state-dir", "state"
        os.environ["FLUX_URI"] = lwj("start", "--detach", *shape)
        try:
            subprocess.run(SCENE, shell=True, capture_output=True, check=False)
            time.sleep(1)
            (IMAGES / "top.svg").write_text(asyncio.run(photograph()))
            lwj("timeline", "-O", str(IMAGES / "timeline.svg"))
            photograph_page(every_view)
        finally:
            lwj("stop", "--force")


if __name__ == "__main__":
    main()
