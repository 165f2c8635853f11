"""The published pages, as a browser shows them."""

import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote, urlparse

import pytest
from conftest import ROOT

RESULTS = ROOT / "results"
PHONE = 390  # Pixels.
# A window cannot be as narrow as a phone, so each page is loaded in a frame.
FRAMES = """<body>%s<script>
onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => ({
    page: frame.location.href,
    overflow: frame.document.documentElement.scrollWidth - frame.innerWidth,
    schemes: frame.getComputedStyle(frame.document.documentElement).colorScheme,
    links: Array.from(frame.document.links, link => link.href),
    images: Array.from(frame.document.images, image => [image.src, image.naturalWidth, image.alt]),
})))
</script>"""


def test_results_are_small_and_hold_no_real_imagery():
    files = [path for path in RESULTS.rglob("*.*") if "private" not in path.parts]
    assert sum(path.stat().st_size for path in files) < 15e6
    assert all(path.parent.name.startswith("generated-") for path in files if path.suffix == ".jpg")


def test_every_link_in_the_markdown_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *RESULTS.rglob("*.md")]:
        prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
        for link in re.findall(r"\]\(([^)]+)\)", prose):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name if name else page
            assert target.exists() and "private" not in target.parts, f"{page}: {link}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert not anchor or anchor in anchors, f"{page}: {link}"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_pages_are_whole_offline_and_fit_a_phone(tmp_path):
    site = shutil.copytree(RESULTS, tmp_path / "results", ignore=shutil.ignore_patterns("private"))
    pages = sorted(site.rglob("*.html"))
    frames = "".join(f'<iframe width={PHONE} src="{page.as_uri()}"></iframe>' for page in pages)
    (tmp_path / "all.html").write_text(FRAMES % frames)
    options = ["--headless", "--allow-file-access-from-files", "--dump-dom", "--no-first-run"]
    options += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium does not start as root without it.
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        ["chromium", *options, (tmp_path / "all.html").as_uri()], capture_output=True, text=True
    )
    seen = json.loads(re.search(r"<body>(.*)</body>", done.stdout)[1])
    assert len(seen) == len(pages) > 2
    reached = set()
    for one in seen:
        assert one["overflow"] <= 0 and "dark" in one["schemes"], one["page"]
        assert all(width and text for _, width, text in one["images"]), one["page"]
        for link in [*one["links"], *(source for source, *_ in one["images"])]:
            assert link.startswith(site.as_uri()), link
            assert (site / unquote(urlparse(link).path)).is_file(), link
            reached.add(link)
    assert reached >= {page.as_uri() for page in pages}
