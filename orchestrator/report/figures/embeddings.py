"""The t-SNE map of each method's features."""

from matplotlib.artist import Artist

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.curves.embeddings import ITERATIONS, LEARNING_RATE, EmbeddingMap, embedding_map
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import Gallery, arm_name, legend, marker_style
from orchestrator.report.wording import at_fraction


def draw_embeddings(gallery: Gallery, scored: Scored) -> None:
    for arm in scored.results.leading_arms:
        if scored.run and (embedded := embedding_map(scored.run, arm)):
            _embeddings(gallery, scored.results, arm, embedded)


def _embeddings(gallery: Gallery, results: Results, arm: Arm, embedded: EmbeddingMap) -> None:
    caption = (
        f"t-SNE (perplexity {embedded.perplexity}, learning rate {LEARNING_RATE}, {ITERATIONS:,} iterations) of "
        f"{len(embedded.labels)} held-out samples, as one outer fold's model embeds them. "
        f"The sizes of clusters and the gaps between them mean little.{at_fraction(results)}"
    )
    with gallery.panel(arm_name(results, "tsne", arm), Section.TRAINING, arm.method, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for c, name in enumerate(results.cases.classes):
            own = embedded.positions[embedded.labels == name]
            entries.append((axes.plot(*own.T, linestyle="", markersize=4.5, alpha=0.8, **marker_style(c))[0], name))
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        legend(axes, entries)
