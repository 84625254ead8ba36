"""Makes the README's picture from the README's example. It needs Chromium.

Run it from anywhere: python docs/first_page.py
"""

import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parent
SIZE = "980,772"
"""The pixels that hold the first page."""
BROWSER = "chromium --headless --no-sandbox --disable-background-networking --hide-scrollbars"

if __name__ == "__main__":
    example = re.findall(r"```python\n(.*?)```", (DOCS.parent / "README.md").read_text(), re.DOTALL)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(example[0])
        flags = ["--screenshot=page.png", f"--window-size={SIZE}", "--user-data-dir=profile"]
        subprocess.run(
            [*BROWSER.split(), *flags, Path("review.html").resolve().as_uri()], check=True
        )
        picture = Image.open("page.png").convert("RGB").quantize(32, Image.Quantize.FASTOCTREE)
        picture.save(DOCS / "figures/review.png", optimize=True)
