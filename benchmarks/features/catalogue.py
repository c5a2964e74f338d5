"""Each feature as a command, as a call, and as a peer's command. All take the inputs and a path to write."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

import peers


@dataclass(frozen=True)
class Feature:
    command: Callable
    call: Callable | None
    peer: peers.Peer | None = None
    has_sizes: bool = True


def api(name):
    """Imported late, so that a process holds only what its feature needs."""
    return resolve_name(f"foldlab.{name}")


def split(name, source, peer=None, **settings):
    flags = [f"--{key}={value}" for key, value in settings.items()]
    return {
        name: Feature(
            lambda i, out: ["split", source(i), "--out", out / "public", "--private", out / "private", *flags],
            lambda i, out: api("splits.split.make_split")(
                source(i), out / "public", out / "private", api("splits.split.SplitSettings")(**settings)
            ),
            peer,
        )
    }


def audit(name, flags, settings):
    def call(i, out):
        chosen = api("splits.audit.audit.AuditSettings")(private=i.private, **settings(i))
        api("report.audit.write_audit")(api("splits.audit.audit.audit_benchmark")(i.benchmark, chosen), out)

    return {name: Feature(lambda i, out: ["audit", i.benchmark, "--private", i.private, "--out", out, *flags(i)], call)}


def official_form(form):
    return {
        f"`data export`, {form}": Feature(
            lambda i, out: ["data", "export", i.benchmark, "--out", out, "--format", form],
            lambda i, out: api("splits.exporting.export_official")(i.benchmark, out, form),
        ),
        f"`data import`, {form}": Feature(
            lambda i, out: ["data", "import", getattr(i, form), "--out", out],
            lambda i, out: api("splits.importing.import_official")(getattr(i, form), out),
        ),
    }


def budget(i):
    return [f"--samples={i.size.samples}", "--set=train.validations=1"]


def run_options(i):
    return api("benchmark.run.RunOptions")(samples=i.size.samples, overrides=["train.validations=1"])


def train(recipe, peer=None):
    return {
        f"`train`, {recipe}": Feature(
            lambda i, out: ["train", i.benchmark, "--recipe", recipe, "--out", out, *budget(i)],
            lambda i, out: api("benchmark.run.train")(i.benchmark, recipe, out, run_options(i)),
            peer,
        )
    }


def predict(name, source, model=None, peer=None):
    return {
        f"`predict`, {name}": Feature(
            lambda i, out: ["predict", source(i), "--out", out, *(["--model", model(i)] if model else [])],
            lambda i, out: api("benchmark.prediction.predict_files")([source(i)], out, model and model(i)),
            peer,
        )
    }


def round_trip(name, what, source, of_one_chain):
    neural = name == "foldtoken4"
    return {
        f"`tokens encode`, {name}, {what}": Feature(
            lambda i, out: ["tokens", "encode", source(i), "--tokenizer", name, "--out", f"{out}.jsonl"],
            lambda i, out: api("tokenizers.bulk.encode_files")([source(i)], f"{out}.jsonl", name),
            peers.foldtoken("encode", source) if neural else None,
        ),
        f"`tokens decode`, {name}, {what}": Feature(
            lambda i, out: ["tokens", "decode", i.tokens(name, of_one_chain), "--out", out],
            lambda i, out: api("tokenizers.bulk.decode_file")(i.tokens(name, of_one_chain), out),
            peers.foldtoken("decode", source) if neural else None,
        ),
    }


def tokens(name):
    return {
        **round_trip(name, "one chain", lambda i: i.chain / "true.cif", of_one_chain=True),
        **round_trip(name, "many", lambda i: i.token_sources(name), of_one_chain=False),
        f"`tokens convert`, {name}": Feature(
            lambda i, out: ["tokens", "convert", i.tokens(name), "--codes=32", "--out", f"{out}.parquet"],
            lambda i, out: api("tokenizers.bulk.convert_file")(i.tokens(name), f"{out}.parquet", 32),
        ),
        f"`tokens search`, {name}": Feature(
            lambda i, out: ["tokens", "search", i.drawn(1)[0], i.tokens(name)],
            lambda i, out: api("tokenizers.search.search_file")(i.drawn(1)[0], i.tokens(name)),
        ),
        f"`tokens evaluate`, {name}": Feature(
            lambda i, out: ["tokens", "evaluate", i.few_structures, "--tokenizer", name, "--codes=256", "--out", out],
            lambda i, out: api("report.tokens.write_evaluation")(out, [i.few_structures], name, [256]),
        ),
        f"`tokens inspect`, {name}": Feature(
            lambda i, out: ["tokens", "inspect", i.few_structures, "--tokenizer", name, "--out", out],
            lambda i, out: api("report.codes.write_inspection")(out, [i.few_structures], name),
        ),
    }


FEATURES = {
    "`--help`": Feature(lambda i, out: ["--help"], None, has_sizes=False),
    "`score`, one chain": Feature(
        lambda i, out: ["score", i.chain / "model.cif", i.chain / "true.cif"],
        lambda i, out: api("scoring.files.score_files")(i.chain / "model.cif", i.chain / "true.cif"),
        peers.score(lambda i: [(i.chain / "model.cif", i.chain / "true.cif")]),
    ),
    "`score`, folders": Feature(
        lambda i, out: ["score", i.models, i.structures],
        lambda i, out: api("scoring.files.score_files")(i.models, i.structures),
        peers.score(lambda i: [(i.models / file.name, file) for file in i.structures.iterdir()]),
    ),
    "`data pull openproteinset`": Feature(
        lambda i, out: [
            *("data", "pull", "openproteinset", "--out", out),
            *("--chains", i.tables / "all.txt", "--mirror", i.mirror_url),
        ],
        lambda i, out: api("data.openproteinset.pull_openproteinset")(out, [i.tables / "all.txt"], i.mirror_url),
    ),
    "`data build`": Feature(
        lambda i, out: ["data", "build", i.raw, "--out", out],
        lambda i, out: api("data.build.build_dataset")([i.raw], out),
        peers.PREPROCESS,
    ),
    "`data info`": Feature(
        lambda i, out: ["data", "info", i.benchmark], lambda i, out: api("splits.info.describe")(i.benchmark)
    ),
    **official_form("npz"),
    **official_form("parquet"),
    **split("`split`", lambda i: i.dataset),
    **split("`split --protocol paper`", lambda i: i.tables / "cache.json", peers.BUILD_MANIFESTS, protocol="paper"),
    **audit("`audit --no-coverage`", lambda i: ["--no-coverage"], lambda i: {"coverage": False}),
    **audit(
        "`audit --embeddings`",
        lambda i: ["--embeddings", i.tables / "embeddings.npz"],
        lambda i: {"embeddings": i.tables / "embeddings.npz"},
    ),
    **train("af2-tiny", peers.TRAIN),
    **train("quick"),
    "`new`": Feature(
        lambda i, out: ["new", out], lambda i, out: api("benchmark.template.new_submission")(out), has_sizes=False
    ),
    "`check`": Feature(
        lambda i, out: ["check", i.submission],
        lambda i, out: api("benchmark.check.check_submission")(i.submission),
        has_sizes=False,
    ),
    "`submit`, sealed": Feature(
        lambda i, out: [
            *("submit", i.benchmark, "--private", i.unused_private, "--submission", i.submission),
            *("--out", out, *budget(i)),
        ],
        lambda i, out: api("benchmark.run.submit")(i.benchmark, i.unused_private, i.submission, out, run_options(i)),
    ),
    **predict("quick-1, one chain", lambda i: i.chain / "chain.a3m"),
    **predict("quick-1, many", lambda i: i.few_alignments),
    **predict("af2-tiny, one chain", lambda i: i.chain / "chain.a3m", lambda i: i.run, peers.PREDICT),
    "`leaderboard`": Feature(
        lambda i, out: ["leaderboard", i.runs, "--out", out],
        lambda i, out: api("report.leaderboard.write_leaderboard")(
            api("benchmark.leaderboard.rank_runs")([i.runs]), out
        ),
    ),
    "`report`": Feature(
        lambda i, out: ["report", i.runs, "--out", out],
        lambda i, out: api("report.runs.write_report")([i.runs], out),
    ),
    "`study init`": Feature(
        lambda i, out: ["study", "init", out, "--benchmark", i.benchmark, "--preset=paper"],
        lambda i, out: api("benchmark.study.notebook.init_study")(out, i.benchmark, "paper"),
        has_sizes=False,
    ),
    "`study run`": Feature(
        lambda i, out: ["study", "run", i.study(out, i.size.runs)],
        lambda i, out: api("benchmark.study.execution.run_study")(i.study(out, i.size.runs)),
    ),
    "`study status`": Feature(
        lambda i, out: ["study", "status", i.finished_study],
        lambda i, out: api("benchmark.study.status.study_status")(i.finished_study),
    ),
    **tokens("steps"),
    "`tokens train`, steps": Feature(
        lambda i, out: ["tokens", "train", i.structures, "--max-codes=64", "--out", out],
        lambda i, out: api("tokenizers.steps.training.train_steps")([i.structures], out, 64),
    ),
    **tokens("foldtoken4"),
    "`tokens train`, foldtoken4": Feature(
        lambda i, out: ["tokens", "train", i.few_structures, f"--samples={i.size.samples // 8}", "--out", out],
        lambda i, out: api("tokenizers.foldtoken.training.train_foldtoken")(
            [i.few_structures], out, samples=i.size.samples // 8
        ),
        peers.foldtoken("train", lambda i: i.few_structures),
    ),
    "`demo --samples 16`": Feature(
        lambda i, out: ["demo", "--samples=16", "--out", out],
        lambda i, out: api("demo.walk.run_demo")(out, 16),
        has_sizes=False,
    ),
}
