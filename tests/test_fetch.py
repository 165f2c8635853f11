import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest
from helpers import write_ssdd

from rsrepro.data.fetch import SOURCES, Download, fetch
from rsrepro.data.readers.layouts import PUBLISHED, locate, read_dataset
from rsrepro.errors import InputError


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The set "bars" as two archives on loopback. `sent` may differ from what was published."""
    bars, sent, asked = write_ssdd(tmp_path / "bars"), {}, []
    sent["its images.zip"] = shutil.make_archive(tmp_path / "a", "zip", bars, "JPEGImages")
    shutil.rmtree(bars / "JPEGImages")
    sent["labels.tar.gz"] = shutil.make_archive(tmp_path / "b", "gztar", bars)
    sent |= {name: (tmp_path / path).read_bytes() for name, path in sent.items()}
    lengths = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(name := unquote(self.path[1:]))
            self.send_response(200 if name in sent else 404)
            self.send_header("Content-Length", lengths.get(name, 0))
            self.end_headers()
            self.wfile.write(sent.get(name, b""))

    def publish():
        lengths.update({name: len(content) for name, content in sent.items()})
        sums = {name: f"md5:{hashlib.md5(content).hexdigest()}" for name, content in sent.items()}
        source = Download(f"http://127.0.0.1:{server.server_port}/", sums, "Terms.")
        monkeypatch.setitem(SOURCES, "bars", source)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        publish()
        yield sent, asked, publish
        server.shutdown()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:100], "not downloaded"),
        (lambda content: content[::-1], "checksum is wrong"),
    ],
)
def test_a_broken_download_leaves_no_set_and_the_next_goes_on(served, tmp_path, spoil, message):
    (sent, asked, _), data = served, tmp_path / "data"
    whole = sent["labels.tar.gz"]
    sent["labels.tar.gz"] = spoil(whole)
    with pytest.raises(InputError, match=message):
        fetch("bars", data)
    assert not (data / "bars").exists() and not list(locate(data))
    sent["labels.tar.gz"] = whole
    assert len(read_dataset(fetch("bars", data)).split("train")) == 8
    assert asked.count("its images.zip") == 1 and not (data / ".bars.download").exists()
    with pytest.raises(InputError, match="already there"):
        fetch("bars", data)


@pytest.mark.parametrize("link", ["", "../../.."])
def test_an_archive_writes_nothing_outside_its_folder(served, tmp_path, link):
    (sent, _, publish), zipped, tarred = served, io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("../../../escaped", "")
    with tarfile.open(fileobj=tarred, mode="w:gz") as archive:
        member = tarfile.TarInfo("way" if link else "../../../escaped")
        member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
        archive.addfile(member)
        archive.addfile(tarfile.TarInfo("way/escaped"))
    sent |= {"its images.zip": zipped.getvalue(), "labels.tar.gz": tarred.getvalue()}
    publish()
    with pytest.raises(InputError, match="not unpacked"):
        fetch("bars", tmp_path / "data")
    assert not (tmp_path / "escaped").exists() and not (tmp_path / "data/bars").exists()


def test_a_set_without_a_link_gets_directions(tmp_path, capsys):
    assert SOURCES.keys() == PUBLISHED.keys()
    assert fetch("UCAS-AOD", tmp_path) is None and not list(tmp_path.iterdir())
    said = capsys.readouterr().out
    assert "hyper.ai" in said and "research use" in said and str(tmp_path / "ucas_aod") in said
    with pytest.raises(InputError, match="The sets are: dota"):
        fetch("../x", tmp_path)
