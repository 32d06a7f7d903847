"""Draw the README's figure, toy.png, beside this script. It needs the extra `torch`."""

from pathlib import Path

from matplotlib import pyplot as plt

import featrace as ft
from featrace.viz.style import use_style
from featrace.viz.usage_figures import plot_effects, plot_usage_curves
from featrace_book.toy.data import toy_problem
from featrace_book.training import mlp, train

inputs, labels = toy_problem(11_000)
logits = train(mlp(100), inputs[:10_000], labels[:10_000], watch=inputs[10_000:], epochs=67).logits
usage = ft.feature_usage(inputs[10_000:], logits, labels[10_000:])

use_style()
figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 2.1))
plot_usage_curves(usage, ax=left, by_test=False, legend=False, step_name="epoch")
left.set(title="Inputs that the network depends on", ylabel="share of 100")
effects = usage.data["effect"].to_pandas()
noise = right.plot(effects.iloc[:, 1:-1], color="0.75", linewidth=0.5)
plot_effects(usage, [0, 99], ax=right, step_name="epoch")
right.legend(
    [*right.lines[-2:], noise[0]],
    ["input 0", "input 99", "the other 98"],
    loc="upper left",
    bbox_to_anchor=(1, 1),
)
right.set_title("How strongly, with 95% intervals")
figure.savefig(Path(__file__).with_name("toy.png"))
