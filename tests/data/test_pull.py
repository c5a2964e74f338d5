"""The real download code, against servers on loopback that misbehave."""

import hashlib
import json
from collections import defaultdict
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import pytest

from foldlab.data import download
from foldlab.data.manifests import read_manifest
from foldlab.splits import hub
from foldlab.splits.stored import Benchmark, PrivateFolder
from foldlab.structure.reading import read_structure
from foldlab.structure.writing import write_structure
from helpers import contents, foldlab, refused, serving

COMMIT = "c0ffee" + "0" * 34
BUCKET = "/openfold.s3.amazonaws.com"


class Server(BaseHTTPRequestHandler):
    """Serves `files`. Each request for a path first suffers the next of its `faults`: a status, "cut" or "page"."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.requests.append((path, self.headers["Range"]))
        fault = self.faults[path].pop(0) if self.faults[path] and self.command == "GET" else None
        body, start = self.files.get(path), 0
        status = 404 if body is None else fault if isinstance(fault, int) else 200
        body = body if status == 200 else b""
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        if status == 200 and self.headers["Range"] and self.headers["If-Range"] in (None, etag):
            status, start = 206, int(self.headers["Range"][6:].partition("-")[0])
        self.send_response(status)
        headers = {"Content-Length": len(body) - start, "ETag": etag, "X-Repo-Commit": COMMIT}
        headers |= {"Content-Type": "text/html"} if fault == "page" else {}
        headers |= {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"} if status == 206 else {}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.close_connection = fault == "cut"
            self.wfile.write(body[start : (start + len(body)) // 2 if fault == "cut" else None])

    do_HEAD = do_GET


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "BACKOFF_SECONDS", 0)
    handler = type("Handler", (Server,), {"files": {}, "faults": defaultdict(list), "requests": []})
    with serving(handler) as handler.url:
        yield handler


@pytest.fixture
def openproteinset(server, dataset, sample, tmp_path):
    cache = {"9bad_A": {"seq": "MKX" * 20, "resolution": 1.0}, "9low_A": {"seq": "MKA" * 20, "resolution": 3.5}}
    for id_, chain in list(dataset.chains.items())[:40]:
        cache[id_] = {"seq": chain.sequence, "resolution": chain.resolution, "release_date": "2001-01-01"}
        stored = read_structure(sample / f"{id_}.pdb")
        write_structure(replace(stored, chains=(replace(stored.chains[0], name=id_[5:]),)), tmp_path / "x.cif")
        server.files[f"/files.rcsb.org/download/{id_[:4].upper()}.cif"] = (tmp_path / "x.cif").read_bytes()
        server.files[f"{BUCKET}/pdb/{id_}/a3m/uniref90_hits.a3m"] = (sample / f"{id_}.a3m").read_bytes()
    twin = dataset.ids[0]
    server.files[f"{BUCKET}/pdb/9twn_a/a3m/uniref90_hits.a3m"] = server.files.pop(
        f"{BUCKET}/pdb/{twin}/a3m/uniref90_hits.a3m"
    )
    server.files |= {
        f"{BUCKET}/data_caches/chain_data_cache.json": json.dumps(cache).encode() + b" " * 400_000,
        f"{BUCKET}/duplicate_pdb_chains.txt": f"9twn_A {twin} 9twn_a\n".encode(),
        "/download.cathdb.info/cath/releases/latest-release/cath-classification-data/cath-domain-list.txt": "".join(
            f"{id_.replace('_', '')}00 {1 + index % 2} 10 8 10 1 1 1 1 1 59 1.0\n"
            for index, id_ in enumerate(dataset.ids)
        ).encode(),
        "/scop.berkeley.edu/downloads/parse/dir.cla.scope.2.08-stable.txt": b"d9bada_\t9bad\tA:\ta.1.1.2\t1\tcl=1\n",
        "/prodata.swmed.edu/ecod/distributions/ecod.latest.domains.txt": (
            b"#uid\tid\tpdb\tpdb_range\tarch_name\n01\te9badA1\t9bad\tA:1-9\tbeta barrels\n"
        ),
    }
    return "data", "pull", "openproteinset", "--out", tmp_path / "raw", "--mirror", server.url


def test_busy_servers_are_retried_and_broken_transfers_continue(server, openproteinset, tmp_path):
    cache = f"{BUCKET}/data_caches/chain_data_cache.json"
    server.faults[cache] += [503, "cut", 500, "cut"]
    assert foldlab(*openproteinset).status == 0
    assert (tmp_path / "raw" / "chain_data_cache.json").read_bytes() == server.files[cache]
    assert [asked for path, asked in server.requests if path == cache][-1] not in (None, "bytes=0-")
    server.requests.clear()
    assert foldlab(*openproteinset).status == 0
    assert server.requests == []


@pytest.mark.parametrize("faults", [["cut"] * 6, [500] * 6, ["page"]])
def test_half_a_file_is_never_kept_and_a_changed_one_starts_again(server, openproteinset, tmp_path, faults):
    cache = f"{BUCKET}/data_caches/chain_data_cache.json"
    server.faults[cache] += faults
    assert refused(foldlab(*openproteinset), "chain_data_cache.json", "again to continue")
    assert not (tmp_path / "raw" / "chain_data_cache.json").exists()
    assert (tmp_path / "raw" / "classifications" / "cath.txt").exists()
    server.files[cache] = b" " + server.files[cache]
    assert foldlab(*openproteinset).status == 0
    assert (tmp_path / "raw" / "chain_data_cache.json").read_bytes() == server.files[cache]


def test_split_first_and_download_after(server, openproteinset, salt_file, tmp_path):
    raw, public, private = tmp_path / "raw", tmp_path / "public", tmp_path / "private"
    split = (
        "split",
        raw,
        "--out",
        public,
        "--private",
        private,
        "--train",
        20,
        "--val",
        4,
        "--hidden",
        4,
        "--salt-file",
        salt_file,
    )
    manifests = public / "manifests/train.txt", public / "manifests/val.txt", private / "manifests/candidates.txt"

    def draw_and_build(*options):
        lock = foldlab(*split, *options, "--force", "--json").json
        pulled = foldlab(*openproteinset, *(word for path in manifests for word in ("--chains", path)), "--json").json
        assert foldlab("data", "build", raw, "--out", tmp_path / "data", "--force").status == 0
        return lock, pulled["unavailable"]

    assert foldlab(*openproteinset).status == 0
    assert foldlab(*split).status == 0
    assert refused(foldlab("train", public, "--recipe", "helix", "--out", tmp_path / "run"), "manifests only")
    lost = read_manifest(manifests[1])[0]
    del server.files[f"/files.rcsb.org/download/{lost[:4].upper()}.cif"]
    lock, unavailable = draw_and_build()
    assert unavailable == [lost]
    assert lock["pool"]["ineligible"] == {"nonstandard_residue": 1, "resolution": 1}
    assert lock["strata"]["pool"]["secondary_class"] == lock["strata"]["pool"]["domain_class"]
    assert lock["strata"]["pool"]["domain_class"].keys() == {"alpha", "beta"}

    assert refused(foldlab(*split, "--data", tmp_path / "data", "--force"), "lacks 1 of the drawn chains")
    excluded = (private / "lacking.txt").rename(tmp_path / "excluded.txt")
    drafted, unavailable = draw_and_build("--exclude", excluded)
    assert unavailable == []
    assert foldlab(*split, "--exclude", excluded, "--data", tmp_path / "data", "--force").status == 0
    benchmark = Benchmark(public)
    assert benchmark.lock["splits"]["val"]["manifest_sha256"] == drafted["splits"]["val"]["manifest_sha256"]
    assert (len(benchmark.data("train")), len(PrivateFolder(private, benchmark).data("hidden"))) == (20, 4)


@pytest.fixture
def nanofold(server, small_split, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    assert foldlab("data", "export", small_split[0], "--out", tmp_path / "hub", "--format", "parquet").status == 0
    files = {name: content for name, content in contents(tmp_path / "hub").items() if "/" in name}
    for repository in (hub.OFFICIAL_REPOSITORY, "lab/small"):
        info = json.dumps(
            {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        ).encode()
        tree = [
            {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
            for name, body in files.items()
        ]
        server.files |= {
            f"/api/datasets/{repository}{end}": info for end in ("", "/revision/main", f"/revision/{COMMIT}")
        }
        server.files[f"/api/datasets/{repository}/tree/{COMMIT}"] = json.dumps(tree).encode()
        server.files |= {f"/datasets/{repository}/resolve/{COMMIT}/{name}": body for name, body in files.items()}
    return "data", "pull", "nanofold", "--out", tmp_path / "pulled", "--mirror", server.url


def test_the_hub_s_data_becomes_a_benchmark_despite_failures(server, nanofold, small_split, tmp_path):
    shards = [path for path in server.files if "lab/small" in path and path.endswith(".parquet")]
    server.faults[shards[0]] += ["cut"]
    server.faults[shards[1]] += [403]
    assert refused(foldlab(*nanofold, "--repository", "lab/small"), "Repeat the command")
    lock = foldlab(*nanofold, "--repository", "lab/small", "--json").json
    assert (lock["fingerprint"], lock["origin"]["commit"]) == (Benchmark(small_split[0]).fingerprint, COMMIT)
    assert not (tmp_path / "pulled" / "download").exists()


def test_other_manifests_than_the_published_are_refused_before_the_data(server, nanofold):
    assert refused(foldlab(*nanofold), hub.OFFICIAL_MANIFEST_HASHES["train"])
    assert not any(path.endswith(".parquet") for path, _ in server.requests)
