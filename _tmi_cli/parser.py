"""The commands and their flags. A flag is passed to the Python argument of the same name."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib.metadata import version
from typing import Any, NoReturn

from _tmi_cli import flags
from _tmi_cli.flags import Flags, OutputFile, OutputStore, PerFile

_EXAMPLES = """\
a study from start to finish:
  tmi info table.biom
  tmi select table.biom -k 2 5 10 20
  tmi fit table.biom --metadata samples.tsv -o model.zarr
  tmi permanova model.zarr --by diet --groups subject
  tmi export model.zarr -o tables
  tmi report model.zarr -o report.html

from a file of texts to a page that others can explore:
  tmi report news.jsonl --text body --sample-label title -o report.html

`tmi COMMAND --help` lists a command's flags."""
_MISSING = "a table that is 1 where a cell is missing, or nan for the cells that are NaN"
_GROUPS = "a column, such as the subject, of repeated measures"
_DIVERGENCES = (
    "bray_curtis, jaccard, aitchison, unifrac, weighted_unifrac, bhattacharyya, hellinger, skl or "
    "euclidean"
)


def plain(text: object) -> str:
    """Return one line, in which no label can move the cursor or change the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation would stop working when a flag is added.
        super().__init__(allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tmi: error: {plain(message)}. See `{self.prog} --help`.\n")


def _input(add: Flags, what: str = "a table: any file, folder, store or URL") -> None:
    add("input INPUT ...", f"{what}; several files are joined by state")
    read = add.group("reading")
    read("--format NAME", "such as csv, biom, h5ad or texts (default: the content decides)")
    read("--samples rows|columns", "where they are in a plain table or in Matrix Market")
    read("--columns SAMPLE STATE VALUE", "read a long table")
    read("--metadata FILE", "columns about the samples, joined by label")
    read("--taxonomy FILE", "lineages of the states, joined by label")
    read("--vocabulary FILE", "the words of a corpus, one a line")
    read("--layer NAME", "of an .h5ad or loom file (default: the one that holds counts)")
    read("--level NAME", "a rank of Kraken or MetaPhlAn, HUMAnN's 'stratified', or a mothur label")
    read("--strand unstranded|forward|reverse", "which of STAR's three counts to read")
    read("--first-feature N", "the number of the first word in SVMlight: 0 or 1", int)
    words = add.group("counting the words of texts")
    words("--text COLUMN", "the column that holds the documents")
    words("--min-df N", "drop words in fewer texts; below 1, a share of them", flags.count_or_share)
    words("--max-df N", "drop words in more texts; below 1, a share of them", flags.count_or_share)
    words("--max-words N", "keep only so many of the commonest words")
    words("--stop-words FILE", "the words to drop: 'english', or a file")
    words("--ngrams N", "also count phrases of up to N words")
    words("--keep-case", "do not put the texts in lower case", dest="lowercase", const=False)
    each = add.group("how a file is written", "For one file, name its kind: --header metadata=2")
    each("--sheet NAME", "the sheet of a workbook", action=PerFile)
    each("--encoding NAME", "such as cp1252 or utf-16 (default: UTF-8)", action=PerFile)
    each("--delimiter CHARACTER", "what stands between cells; also tab or space", action=PerFile)
    each("--decimal MARK", "'.' or ','; the other may then set off thousands", action=PerFile)
    each("--header LINE", "the number of the header's line, from 1, or 'none'", action=PerFile)


def _filters(add: Flags, *, any_state: bool = True) -> None:
    add = add.group("filtering")
    add("--min-depth X", "drop samples with a smaller total")
    add("--min-count X", "drop states with a smaller total")
    add("--min-prevalence X", "drop states found in fewer samples; below 1, a share of them")
    if any_state:  # not of a model, whose states always count
        add("--most-variable N", "keep the N states whose shares differ most between samples")
    add("--collapse NAME", "then add up the states of each genus, or of another rank or column")


def _output(add: Flags, what: str = "also save the result", required: bool = False) -> None:
    add("-o --output STORE", what, OutputStore, required=required)
    add("--overwrite", "replace a store that tmi wrote")


def _running(add: Flags, *, cluster: bool = True, bars: bool = True) -> None:
    running = add.group("running")
    if cluster:
        where = running.one_of()
        where("--workers N", "use N processes (default: threads)")
        where("--scheduler ADDRESS", "use a running Dask cluster")
    talk = running.one_of()
    talk("-q --quiet", "write only warnings and errors to stderr")
    if bars:
        talk("--progress", "show bars outside a terminal too")


def _solver(add: Flags) -> Flags:
    add = add.group("the solver")
    add("--method auto|exact|sampled", "sampled follows a wide table's non-zeros (default: auto)")
    add("--tol X", "stop at this relative fall of the objective a pass")
    add("--max-iter N", "the most passes (default: 1000)")
    add("--rng SEED", "seeds all that is random (default: 0)")
    return add


def _fitting(add: Flags) -> None:
    _input(add)
    _filters(add)
    model = add.group("the model")
    model("--family gibbs|poisson", "fit a sample's proportions, or its values (default: gibbs)")
    model("--weights RULE", "total, equal or a metadata column (default: total)")
    model("--ridge X", "penalty on both factors (default: auto, learned)", flags.number_or_auto)
    model("--pseudocount X", "added to every cell (default: 0)")
    model("--dispersion X", "φ of overdispersed counts (default: auto)", flags.number_or_auto)
    model("--baseline", "fit the mean profile apart from the components (the default)")
    model(
        "--no-baseline", "spend a component on it, as the paper does", dest="baseline", const=False
    )
    model("--covariates NAME ...", "metadata columns, such as a batch, to keep out of the fit")
    model("--missing FILE", _MISSING)
    model("--smoothness X", "pulls neighbouring states together")
    model("--tree FILE", "a Newick tree that says which states are neighbours")
    model("--graph-coords NAME ...", "or numeric state coords that say so")
    model("--neighbors N", "of each state (default: 8)")
    model("--epsilon X", "squared distance over which neighbours fade")
    solver = _solver(add)
    solver("--init STORE", "a model to continue from; it may have fewer components")
    solver("--checkpoint PATH", "save progress here; the same command resumes")
    _running(add)


def _new_samples(add: Flags, what: str) -> None:
    add("model MODEL", "a store that `tmi fit` wrote")
    _output(add, f"where {what} goes", required=True)
    add("--weights RULE", "as for fit (default: the fit's)")
    _input(add)


def _distances(add: Flags, usual: str) -> None:
    add("--divergence KIND", f"{_DIVERGENCES} (default: {usual})")
    add("--tree FILE", "a Newick tree, for UniFrac")


def _design(add: Flags, covariates: bool = True) -> None:
    add("--by NAME", "the metadata column to test, or a formula: 'diet * time'", required=True)
    add("--categories", "its numbers name classes, and are no trend")
    if covariates:
        add("--covariates NAME ...", "columns whose effects are removed first")
    add("--groups NAME", _GROUPS)
    add("--rng SEED", "seeds any thinning and permutations (default: 0)")
    _output(add, "also save the result, for `tmi export`")


def _command(usage: str, summary: str, example: str) -> Flags:
    name = usage.split()[0]
    own = _COMMANDS.add_parser(
        name,
        help=summary,
        usage=f"tmi {usage} [flags]",
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  tmi {name} {example}",
    )
    own.set_defaults(command=name)
    Flags(own)("--storage-options JSON", "what fsspec needs to reach the URLs")
    return Flags(own)


summary = "Fit tables of counts by Thermodynamic Manifold Inference, and embed them."
PARSER = _Parser(prog="tmi", description=summary, epilog=_EXAMPLES)
PARSER.add_argument("--version", action="version", version=f"tmi {version('tmi_xr')}")
_COMMANDS = PARSER.add_subparsers(title="commands", metavar="COMMAND", required=True)

add = _command("info INPUT", "describe a table, a model or an embedding", "table.biom")
_input(add, "any file, folder, store or URL")
_filters(add)

example = "docword.txt.gz --vocabulary vocab.txt -o corpus.zarr"
add = _command("ingest INPUT -o STORE", "stream a file of any size into a sparse store", example)
_output(add, "the store to write", required=True)
_input(add)
_running(add, cluster=False)

example = "table.biom -k 1-5 10 20"
add = _command("select INPUT -k K [K ...]", "print held-out perplexities of several K", example)
add("-k --n-components K ...", "values or ranges to try", flags.sizes, required=True)
add("--fraction X", "share to train on (default: 0.8)")
add("--holdout cells|counts", "what is hidden from the fits (default: cells)")
add("--groups NAME", "a column, such as the subject, some of whose values are held out")
_output(add)
_fitting(add)

example = "table.biom --metadata samples.tsv --covariates batch -o model.zarr"
add = _command("fit INPUT -o STORE", "fit a model to a table", example)
add("-k --n-components K", "how many components (default: auto)", flags.positive_or_auto)
_output(add, "where the model goes", required=True)
_fitting(add)

example = "model.zarr new.biom -o placed.zarr"
add = _command("transform MODEL INPUT -o STORE", "place new samples on a model", example)
_new_samples(add, "the model of the new samples")
add("--missing FILE", _MISSING)
_running(add, bars=False)

summary = "add new samples and states to a model, without its data"
add = _command("update MODEL INPUT -o STORE", summary, "model.zarr new.biom -o larger.zarr")
_new_samples(add, "the larger model")
_filters(add, any_state=False)
_solver(add)
_running(add)

example = "model.zarr -n 5 -o embedding.zarr --ordination pcoa.txt"
add = _command("embed INPUT -o STORE", "embed a model or a table by InPCA, PCoA or PCA", example)
_output(add, "where the embedding goes")
add("--ordination FILE", "write the file that Emperor and scikit-bio read", OutputFile)
add("--method inpca|iskl|pca|mds", "(default: inpca, or mds with --divergence)")
_distances(add, "euclidean")
add("-n --n-modes N", "(default: 3; for iskl, all)")
add("--pseudocount X", "added to every cell of a table")
add("--replicas X", "0 is InPCA, and 1 is Hellinger (default: 0)")
add("--landmarks N", "approximate InPCA from N samples")
predictions = add.group("a store of predictions")
predictions("--sample DIM ...", "dims that tell samples apart")
predictions("--state DIM", "the dim along which a distribution lies")
predictions("--independent DIM", "a dim along which a sample has several")
predictions("--log", "the values are logits")
_input(add, "a model's store, or a table")
_filters(add)
_running(add, bars=False)

summary = "print each sample's richness, Shannon and Simpson, at one depth"
add = _command("diversity INPUT", summary, "table.biom --depth 1000")
add("--depth N", "counts to draw from each sample (default: the least of the usable ones)")
add("--rng SEED", "seeds the draw (default: 0)")
_output(add, "also save the result, for `tmi export`")
_input(add)
_filters(add)
_running(add, bars=False)

example = "table.biom --metadata samples.tsv --by diet --groups subject --divergence jaccard"
for name, what in {"permanova": "lie apart", "permdisp": "differ in spread"}.items():
    add = _command(f"{name} INPUT --by NAME", f"test whether groups of samples {what}", example)
    _design(add, covariates=name == "permanova")
    _distances(add, "model")
    add("--pseudocount X", "added to every cell of a table, for another divergence")
    add("--permutations N", "(default: 999)", int)
    _input(add, "a table, or the store of a model or an embedding")
    _filters(add)
    _running(add)

example = "table.biom --metadata samples.tsv --by diet --groups subject -o changes.zarr"
add = _command("differential INPUT --by NAME", "test which states differ by group", example)
_design(add)
add("--reference VALUE", "what each value is compared with, or rest (default: a control)")
_input(add)
_filters(add)
_running(add)

example = "model.zarr -n 20 --data corpus.zarr -o topics.zarr"
add = _command("topics MODEL", "list a model's topics, or community types", example)
add("-n --n-topics N", "how many topics (default: as many as stand apart)")
add("model MODEL", "a store that `tmi fit` wrote")
add("--n-states N", "how many to list for each (default: 10)")
add("--data TABLE", "a store, or a file that needs no flags, for shares and coherence")
add("--like STORE", "earlier topics, which keep their numbers and names")
add("--names NUMBER=NAME ...", "names for some topics", flags.numbered_name)
add("--rng SEED", "seeds the draw from a large model (default: 0)")
_output(add)
_running(add)

usage = "nearest MODEL (--label NAME | --text WORDS | --query TABLE)"
example = "model.zarr --text 'orbit of the moon' -n 5"
add = _command(usage, "list a model's samples that are nearest to others", example)
add("model MODEL", "a store that `tmi fit` wrote")
query = add.one_of(required=True)
query("--label NAME ...", "samples of the model")
query("--text WORDS ...", "texts in quotes")
query("--query TABLE", "a store of a table or a model, or a file without flags")
add("-n N", "how many for each (default: 10)")
add("--data TABLE", "the store that was fitted, to put the query's own words first")
add("--metric cosine|skl", "compare directions from the mean, or distributions (default: cosine)")
_output(add)
_running(add)

summary, example = "list the words, or taxa, that go with others", "model.zarr --state moon"
add = _command("similar MODEL --state NAME", summary, example)
add("model MODEL", "a store that `tmi fit` wrote")
add("--state NAME ...", "states of the model", required=True)
add("-n N", "how many for each (default: 10)")
_output(add)
_running(add, cluster=False, bars=False)

example = "topics.zarr --by date --period Y --plot trends.pdf"
add = _command("prevalence TOPICS --by NAME", "average topics over time or by group", example)
add("topics STORE", "what `tmi topics` wrote")
add("--by NAME", "a metadata column of categories, numbers or dates", required=True)
add("--period PERIOD", "Y, Q, M, W or D for dates, or a width", flags.number_or_text)
add("--plot FILE", "draw it, in a .pdf, .svg, .png or .html file", OutputFile)
_output(add)
_running(add, cluster=False, bars=False)

summary = "test which topics change over time or differ by group"
add = _command("compare TOPICS INPUT --by NAME", summary, "topics.zarr corpus.zarr --by date")
add("topics STORE", "what `tmi topics` wrote")
_design(add)
add("--permutations N", "(default: 999)")
_input(add)
_running(add)

summary = "write results as flat files, for a spreadsheet or R"
example = "model.zarr embedding.zarr changes.zarr -o tables"
add = _command("export STORE [STORE ...] -o FOLDER", summary, example)
add("stores STORE ...", "a model, an embedding, a test or a table")
add("-o --output FOLDER", "a folder, or a URL", required=True)
add("--format tsv|csv|parquet", "(default: tsv)", default="tsv")
add("--overwrite", "replace files of the same names")
_running(add, cluster=False)

summary = "write a model's coordinates into an .h5ad file, for scanpy"
example = "model.zarr --adata cells.h5ad -o with_tmi.h5ad"
add = _command("anndata MODEL -o FILE", summary, example)
add("model MODEL", "a store that `tmi fit` or `tmi transform` wrote")
add("-o --output FILE", "the .h5ad file to write", OutputFile, required=True)
add("--overwrite", "replace the file")
add("--adata FILE", "an .h5ad file to copy, with its counts (default: the model alone)")
add("--key NAME", "the coordinates go in obsm['X_NAME'] (default: tmi)", default="tmi")
_running(add, bars=False)

summary = "draw an embedding, a model's λ, a test's changes, or a table's states by group"
example = "embedding.zarr --color diet --marker sex --ellipses -o figure.pdf"
add = _command("plot STORE -o FILE", summary, example)
add("input STORE", "what `tmi embed`, `tmi fit`, `tmi differential` or `tmi ingest` wrote")
add("-o --output FILE", "a .pdf, .svg, .png or .html file", OutputFile, required=True)
add("--overwrite", "replace the file")
add("--color NAME", "a metadata column")
add("--marker NAME", "a column of up to 8 categories, which get shapes")
add("--ellipses", "draw one around each colour")
add("--modes N ...", "two or three (default: 0 1)", int)
add("--trajectory NAME", "join the points that share a value of this column")
add("--new STORE", "more points on the same axes, as from `tmi transform`")
add("--effects", "of a test, draw changes with their intervals, and no volcano")
add("-n N", "of a test, how many states to name")
add("--level VALUE", "of a test, the value or term to draw (default: each)")
add("--states NAME ...", "of a table, the states whose shares to draw")
add("--by NAME", "of a table, the metadata column that groups them")
add("--collapse NAME", "of a table, a rank such as genus, whose names --states then takes")
add("--label NAME", "a state coord that names the states")
_running(add, cluster=False, bars=False)

summary = "write one offline HTML page about a model, or about texts or a table, which it fits"
example = "news.jsonl --text body --sample-label title --menu date author -o report.html"
add = _command("report INPUT -o FILE", summary, example)
add("-o --output FILE", "the page; an earlier report is replaced", OutputFile, required=True)
add("--overwrite", "replace a file that is not a report, too")
add("--color NAME", "a metadata column, whose values the page then holds")
add("--menu NAME ...", "more columns to offer as colourings", nargs="*")
add("--sample-label NAME", "a column, such as the title, that names the samples")
add("--groups NAME", _GROUPS)
add("--label NAME", "a state coord, such as genus, that names the states")
add("--title TEXT", "the page's heading")
add("--topics TOPICS", "how many, or what `tmi topics` saved", flags.count_or_store)
add("--data TABLE", "a model's table, so that a search finds the samples that have a word")
add("-k --n-components K", "of the fit, if there is no model yet", flags.positive)
_input(add, "a model's store, a file of texts or a table")
_filters(add)
_running(add)
