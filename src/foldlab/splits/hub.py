"""`foldlab data pull nanofold`: the official benchmark from the Hugging Face Hub."""

import shutil
from pathlib import Path

from huggingface_hub import HfApi

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_paths, files_signature, read_json, write_text
from foldlab.base.output.folder import claim_folder
from foldlab.base.progress import log
from foldlab.data.manifests import manifest_hash, read_manifest
from foldlab.splits.hub_timeouts import cap_hub_timeouts
from foldlab.splits.importing import find_splits, write_benchmark
from foldlab.splits.stored import BENCHMARK, DOWNLOAD, OFFICIAL_FINGERPRINT, PUBLIC_SPLITS, BenchmarkLock, manifest_path

OFFICIAL_REPOSITORY = "ChrisHayduk/nanofold-public"
OFFICIAL_MANIFEST_HASHES = {
    "train": "d36d1f77ba43b7c4509a6e9dfd3f9414e1ce60f8364b24e0086c1734ba6aef6d",
    "val": "d4a0265bcd0a021e116c0c889f21e86bc24006460bcc42dec2f9a80b70c8812b",
}


def pull_nanofold(
    out: StrPath,
    repository: str = OFFICIAL_REPOSITORY,
    revision: str | None = None,
    mirror: str | None = None,
    classifications: StrPaths = (),
    force: bool = False,
) -> BenchmarkLock:
    """Download a Parquet data set, check its manifests against the published hashes, and import it as a benchmark."""
    out, hub = Path(out), HfApi(endpoint=mirror)

    cap_hub_timeouts()

    def fetch(commit: str | None, *patterns: str) -> str:
        try:
            commit = hub.dataset_info(repository, revision=commit).sha
            hub.snapshot_download(
                repository, repo_type="dataset", revision=commit, local_dir=folder, allow_patterns=list(patterns)
            )
        except Exception as error:  # The client's errors come from itself and from two HTTP libraries.
            cause = str(error).strip().partition("\n")[0]
            raise UserError(
                f"{repository} could not be fetched from {hub.endpoint}: {cause} Repeat the command to continue."
            ) from error
        return str(commit)

    tables = as_paths(classifications)
    plan = {"repository": repository, "revision": revision, "classifications": files_signature(tables)}
    with claim_folder(BENCHMARK, out, plan, force) as work:
        folder = work / DOWNLOAD
        # A continued pull keeps to the commit that it began with.
        pinned = folder / "commit"
        commit = fetch(pinned.read_text() if pinned.exists() else revision, "manifests/*", OFFICIAL_FINGERPRINT)
        _check_manifests(folder, repository)
        write_text(pinned, commit)
        log.info(f"Downloading {repository} at {commit[:12]}.")
        fetch(commit, "*.parquet")
        origin = {"repository": repository, "commit": commit}
        lock = write_benchmark(find_splits(folder, folder / "manifests"), work, tables, origin)
        shutil.rmtree(folder)
        return lock


def _check_manifests(folder: Path, repository: str) -> None:
    if repository.lower() == OFFICIAL_REPOSITORY.lower():
        published = OFFICIAL_MANIFEST_HASHES
    elif (folder / OFFICIAL_FINGERPRINT).exists():
        listed = read_json(folder / OFFICIAL_FINGERPRINT).get("manifests", {})
        published = {name: listed.get(name, {}).get("sha256") for name in PUBLIC_SPLITS}
    else:
        raise UserError(f"{repository} has no {OFFICIAL_FINGERPRINT}, so its manifests cannot be checked.")
    for name, expected in published.items():
        if (found := manifest_hash(read_manifest(manifest_path(folder, name)))) != expected:
            raise UserError(
                f"manifests/{name}.txt of {repository} has the hash {found}, not the published {expected}. "
                "Choose another --revision."
            )
