"""Train the models that datafusion-fu-opennlp is tested on, and record OpenNLP's answers."""

import argparse
import gzip
import random
import re
import zipfile
from pathlib import Path

import oracle
from corpus import ABBREVIATIONS, Corpus

FOLDER = Path(__file__).parents[2] / "crates/datafusion-fu-opennlp/tests/fixtures"
TAGS = "light_NN/JJ watch_VB that_WDT/IN The_DT her_PRP$ İzmir_NNP ships_UH run_VB/NN &amp;_SYM well_RB a_LS/DT"
CLASSIC = """<generators><cache><generators>
  <window prevLength="1" nextLength="1"><generators><tokenclass wordAndClass="false"/><sentence/></generators></window>
  <suffix length="2"/></generators></cache><postagger/><token/><bigram/><definition/></generators>"""


def generator(name: str, *inside: str) -> str:
    return (
        f'<generator class="opennlp.tools.util.featuregen.{name}FeatureGeneratorFactory">{"".join(inside)}</generator>'
    )


def window(before: int, after: int, *inside: str) -> str:
    return generator("Window", f'<int name="prevLength">{before}</int><int name="nextLength">{after}</int>', *inside)


CLASSES = [
    window(1, 0, window(0, 1, generator("Token", '<bool name="lowercase">false</bool>')), generator("Definition")),
    generator("Aggregated", generator("Prefix", '<int name="length">1</int>'), generator("PosTagger")),
    generator("CharacterNgram", '<int name="min">2</int><int name="max">3</int>'),
    generator("TrigramName"),
]
# A name starts with the model's kind. `old` makes a file as OpenNLP 1.5.0 wrote it, and `without` drops an entry.
MODELS: dict[str, dict[str, str]] = {
    "tagger": {},
    "tagger-perceptron": {
        "algorithm": "PERCEPTRON",
        "tags": TAGS,
        "ignore_case": "",
        "without": "generator.featuregen",
    },
    "tagger-qn": {"algorithm": "MAXENT_QN", "cutoff": "25"},
    "tagger-bayes": {"algorithm": "NAIVEBAYES"},
    "tagger-old": {"old": "", "tags": TAGS, "words": "the light Smith runs well-known 42"},
    "tagger-old-perceptron": {"old": "", "algorithm": "PERCEPTRON", "iterations": "2"},
    "tagger-classic": {"descriptor": CLASSIC, "beam": "5"},
    "tagger-classes": {"descriptor": f"<featureGenerators>{''.join(CLASSES)}</featureGenerators>", "beam": "2"},
    "tokenizer": {"skip_alphanumeric": "", "words": ABBREVIATIONS},
    "tokenizer-perceptron": {"algorithm": "PERCEPTRON", "words": ABBREVIATIONS.upper(), "ignore_case": ""},
    "tokenizer-qn": {"algorithm": "MAXENT_QN", "skip_alphanumeric": "", "pattern": r"^[\w\u00e9\p{IsGreek}\-]+\.?$"},
    "tokenizer-old": {"old": "", "skip_alphanumeric": "", "language": "pt", "algorithm": "NAIVEBAYES"},
    "sentences": {"words": ABBREVIATIONS},
    "sentences-pt": {"language": "pt", "end_at_mark": "", "words": ABBREVIATIONS.upper(), "ignore_case": ""},
    "sentences-th": {"language": "th", "algorithm": "PERCEPTRON", "cutoff": "4"},
    "sentences-jpn": {"language": "jpn", "end_at_mark": "", "algorithm": "MAXENT_QN"},
    "sentences-old": {"old": "", "language": "pt", "algorithm": "NAIVEBAYES"},
}
JAPANESE = str.maketrans(".!?", "。！？")


def repack(path: Path, options: dict[str, str]) -> None:
    """Removes the times, so that each run writes the same bytes."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in sorted(archive.namelist())}
    manifest = re.sub(rb"(?m)^(#|Timestamp).*\n", b"", entries["manifest.properties"])
    if "old" in options:
        manifest = re.sub(rb"(?m)^(factory|BeamSize|eosCharacters|alphaNumericPattern|serializer).*\n", b"", manifest)
        manifest = re.sub(rb"(OpenNLP-Version=).*", rb"\g<1>1.5.0", manifest)
        entries.pop("generator.featuregen", None)
    entries.pop(options.get("without", ""), None)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (entries | {"manifest.properties": manifest}).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)


def mislabelled(corpus: Corpus, kind: str, language: str) -> oracle.Rows:
    """Text that is split at random. No feature then outweighs the rest, so a wrong one changes answers."""
    rng = corpus.rng
    texts = [corpus.roughen(corpus.text()) for _ in range(100 if kind == "tokenizer" else 400)]
    if kind == "tokenizer":
        words = [word for text in texts for word in [*text.split(), rng.choice(ABBREVIATIONS.split()), "&lt;"]]
        return [[word[0] + "".join(rng.choice(["", "<SPLIT>"]) + c for c in word[1:])] for word in words]
    # A space ends a Thai sentence, and the driver puts another after it.
    gaps = [" ", "  "] if language == "th" else [" "]
    words = [word for text in texts for word in text.split(" ")]
    text = "".join(word + rng.choice(gaps) + rng.choices(["", "\1", "\2"], [12, 3, 1])[0] for word in words)
    rows = ([part if language == "th" else part.strip() for part in row.split("\1")] for row in text.split("\2"))
    return [kept for row in rows if (kept := [part for part in row if part])]


def make(name: str, folder: Path, seed: int, scale: int) -> None:
    kind, options = name.split("-")[0], MODELS[name]
    corpus, model = Corpus(random.Random(f"{name} {seed}")), folder / f"{name}.bin"
    variant = name != kind
    if variant and kind != "tagger":
        training = mislabelled(corpus, kind, options.get("language", "en"))
    else:
        training = corpus.training(kind, 100 if variant else 600)
    rows = corpus.inputs(kind, scale * (2200 if not variant else 100 if kind == "tagger" else 300))
    if options.get("language") == "jpn":
        training, rows = ([[text.translate(JAPANESE) for text in row] for row in part] for part in (training, rows))
    if options.get("language") == "th":
        rows = [[re.sub(" ", lambda _: corpus.rng.choice([" ", "  ", " \n "]), text)] for [text] in rows]
    rows = [[corpus.roughen(field) for field in row] if index % 3 == 0 else row for index, row in enumerate(rows)]
    if options.get("language") == "th":
        # OpenNLP throws if the first sentence is only whitespace.
        rows = [[text.lstrip()] for [text] in rows]
    oracle.train(kind, model, training, options)
    repack(model, options)
    both = [row for pair in zip(rows, oracle.run(kind, model, rows), strict=True) for row in pair]
    (folder / f"{name}.answers.gz").write_bytes(gzip.compress(oracle.encode(both), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=int, default=1, help="record this many times as many answers")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        make(name, args.folder, args.seed, args.scale)


if __name__ == "__main__":
    main()
