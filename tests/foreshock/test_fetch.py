"""`foreshock fetch`, against a local imitation of Cloud Storage."""

import base64
import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c
import pytest
import typer
from typer.testing import CliRunner

from foreshock.commands.fetch import fetch
from records.errors import ForeshockError
from replay.trace import Selection, open_trace, read

PART = "task_events/part-{:05}-of-00005.csv.gz".format
MACHINES = "machine_events/part-00000-of-00001.csv.gz"
TABLES = ("--table", "task_events", "--table", "machine_events")


def task_events(part):
    rows = (f"{(601 + 100 * part + task) * 10**6},,7,{100 * part + task},,0,ana,0,0,.1,.1,.1,0\n" for task in range(50))
    return gzip.compress("".join(rows).encode(), mtime=0)


class Storage(BaseHTTPRequestHandler):
    """Lists two objects a page. `server.faults` spoil the next downloads of trace files, one each."""

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path.startswith("/storage/v1/b/"):
            self.list_objects(url.path.split("/")[4], dict(parse_qsl(url.query)))
        else:
            self.send_object(*unquote(url.path).split("/", 2)[1:])

    def list_objects(self, bucket, query):
        if bucket not in self.server.buckets:
            self.send_error(404)
            return
        objects = sorted(item for item in self.server.buckets[bucket].items() if item[0].startswith(query["prefix"]))
        first = int(query.get("pageToken", 0))
        page = {"items": [self.entry(*item) for item in objects[first : first + 2]]} if objects else {}
        if first + 2 < len(objects):
            page["nextPageToken"] = str(first + 2)
        self.answer(200, json.dumps(page).encode())

    def entry(self, name, body):
        sums = {"md5Hash": hashlib.md5(body).digest(), "crc32c": google_crc32c.Checksum(body).digest()}
        published = {key: base64.b64encode(sums[key]).decode() for key in self.server.sums}
        return {"name": name, "size": str(len(body)), "generation": "1", **published}

    def send_object(self, bucket, name):
        body = self.server.buckets[bucket][name]
        if name == "SHA256SUM":
            self.answer(200, body)
            return
        first = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.downloads.append((name, first))
        match self.server.faults.pop(0) if self.server.faults else None:
            case int(status):
                self.send_error(status)
            case "cut":
                self.answer(206, body[first:], sent=20)
            case "damage":
                self.answer(206, body[first:-1] + b"?")
            case "no ranges":
                self.answer(200, body)
            case None:
                self.answer(206, body[first:])

    def answer(self, status, body, sent=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass


@pytest.fixture
def storage(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("replay.bucket.RETRY_WAITS_S", (0, 0))
    monkeypatch.chdir(tmp_path)
    files = {PART(part): task_events(part) for part in range(5)} | {MACHINES: gzip.compress(b"0,5,0,p,0.5,0.25\n")}
    sums = "".join(f"{hashlib.sha256(body).hexdigest()} *{name}\n" for name, body in files.items())
    event = {"time": "601000000", "type": "0", "collection_id": "7", "priority": "0"}
    shards = {
        f"instance_events-{part:012}.{form}.gz": gzip.compress(
            json.dumps(event | {"instance_index": str(part)}).encode()
        )
        for part in range(3)
        for form in ("json", "parquet")
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Storage) as server:
        server.files = files | {"SHA256SUM": sums.encode()}
        server.buckets = {
            "clusterdata-2011-2": server.files,
            "clusterdata_2019_a": shards,
            "clusterdata_2019_b": shards,
        }
        server.sums, server.faults, server.downloads = ["md5Hash", "crc32c"], [], []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run(storage, *arguments, answer="y\n"):
    app = typer.Typer()
    app.command()(fetch)
    address = f"http://127.0.0.1:{storage.server_port}"
    return CliRunner().invoke(app, [*arguments, "--server", address], answer, catch_exceptions=False).output


def first_part(storage):
    return run(storage, "google-2011", "--table", "task_events", "--parts", "0", "--yes", answer="")


def visible(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.gz") if ".fetch" not in path.parts)


def records_in(folder):
    with read(open_trace(folder), Selection()) as ordered:
        return sum(batch.num_rows for batch in ordered.batches())


def test_the_chosen_parts_make_a_trace(storage, tmp_path):
    said = run(storage, "google-2011", *TABLES, "--parts", "1-2, 4")
    assert visible(tmp_path / "google-2011") == [MACHINES, PART(1), PART(2), PART(4)]
    assert records_in(tmp_path / "google-2011") == 151
    size = sum(len(storage.files[name]) for name, _ in storage.downloads)
    assert said.index(f"{size} bytes to download") < said.index("Download?")


def test_a_cell_of_2019_is_fetched_in_one_form_and_never_mixed_with_another(storage, tmp_path):
    run(storage, "google-2019", "--cell", "B", "--table", "instance_events", "--parts", "0-1")
    assert visible(tmp_path / "google-2019-b") == [f"instance_events-{part:012}.json.gz" for part in (0, 1)]
    assert records_in(tmp_path / "google-2019-b") == 2
    with pytest.raises(ForeshockError, match="holds files from clusterdata_2019_b"):
        run(storage, "google-2019", "--table", "instance_events", "--parts", "2", "--out", "google-2019-b")


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_nothing_is_written_without_a_yes(storage, tmp_path, answer):
    with pytest.raises(ForeshockError, match="--yes"):
        run(storage, "google-2011", *TABLES, answer=answer)
    assert (storage.downloads, list(tmp_path.iterdir())) == ([], [])


def test_a_stopped_fetch_leaves_a_readable_folder_and_resumes(storage, tmp_path):
    storage.faults = [None, "cut", 403]
    with pytest.raises(ForeshockError, match="403"):
        run(storage, "google-2011", *TABLES, "--parts", "0-1")
    assert records_in(tmp_path / "google-2011") == 50
    storage.downloads.clear()
    run(storage, "google-2011", *TABLES, "--parts", "0-1")
    assert storage.downloads == [(PART(1), 20), (MACHINES, 0)]
    assert records_in(tmp_path / "google-2011") == 101


@pytest.mark.parametrize(
    ("faults", "offsets"),
    [
        (["cut"] * 4, [0, 20, 40, 60, 80]),
        ([503, 429], [0, 0, 0]),
        (["cut", "no ranges"], [0, 20]),
        (["cut", "damage"], [0, 20, 0]),
    ],
)
def test_passing_faults_are_overcome(storage, tmp_path, faults, offsets):
    storage.faults = list(faults)
    first_part(storage)
    assert [offset for _, offset in storage.downloads] == offsets
    assert (tmp_path / "google-2011" / PART(0)).read_bytes() == task_events(0)


def test_a_server_that_stays_down_is_given_up(storage):
    storage.faults = [503] * 3
    with pytest.raises(ForeshockError, match="503"):
        first_part(storage)


@pytest.mark.parametrize(("sums", "name"), [([], "SHA-256"), (["md5Hash"], "MD5"), (["crc32c"], "CRC32C")])
def test_each_published_sum_catches_damage(storage, tmp_path, sums, name):
    storage.sums, storage.faults = sums, ["damage", "damage"]
    if sums:
        del storage.files["SHA256SUM"]
    with pytest.raises(ForeshockError, match=name):
        first_part(storage)
    assert not list(tmp_path.rglob("*.gz"))


def test_a_file_that_the_user_changed_is_kept(storage, tmp_path):
    first_part(storage)
    (path := tmp_path / "google-2011" / PART(0)).write_bytes(b"mine")
    with pytest.raises(ForeshockError, match="Move it away"):
        first_part(storage)
    assert path.read_bytes() == b"mine"


def test_only_names_of_the_published_form_are_fetched(storage, tmp_path):
    for name in ("../../part-00007-of-00005.csv.gz", "part-00008-of-00005.csv.gz/../../../x.gz", "notes.gz"):
        storage.files[f"task_events/{name}"] = b"stray"
    run(storage, "google-2011", "--table", "task_events", "--out", "deep/down")
    assert visible(tmp_path) == [f"deep/down/{PART(part)}" for part in range(5)]


def test_a_full_disk_is_found_before_the_download(storage, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(ForeshockError, match="has room for"):
        first_part(storage)
    assert storage.downloads == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["google-2011", "--table", "tasks"], "It has job_events, task_events"),
        (["google-2011", "--parts", "3-1"], "rising ranges"),
        (["google-2011", "--parts", "first"], "rising ranges"),
        (["google-2011", *TABLES, "--parts", "9-999999999999"], "parts 0-4"),
        (["google-2011", "--cell", "a"], "one cell"),
        (["google-2011", "--table", "task_usage"], "lists no part of task_usage"),
        (["google-2019", "--cell", "ab"], "It has a, b"),
        (["google-2019", "--cell", "c"], "404"),
    ],
)
def test_a_wrong_choice_is_explained(storage, arguments, message):
    with pytest.raises(ForeshockError, match=message):
        run(storage, *arguments)
