"""The manual's figures for tempering: python -m tests.moves.measure"""

import time

from ppl import infer
from tests.moves import static_models as models


def report(name, m, log_evidence, error_of):
    rows = []
    for seed in range(4):
        started = time.process_time()
        post = infer.tempered(m, seed=seed)
        seconds = time.process_time() - started
        rows.append((seconds, abs(post.log_evidence - log_evidence), error_of(post)))
    seconds = max(row[0] for row in rows[1:])  # the first compiles the model
    evidence, error = (max(row[column] for row in rows) for column in (1, 2))
    print(f"| {name} | {len(post.values):,} | {seconds:.1f} | {evidence:.2f} | {error:.3f} |")


def main():
    truth = models.SCHOOLS
    for centred, name in [(True, "centred"), (False, "not centred")]:
        report(
            f"Eight schools, {name}",
            models.schools(centred),
            truth["log_evidence"],
            lambda post: max(abs(post.mean(x) - truth[x]) / post.sd(x) for x in ("mu", "tau")),
        )
    data, mean, sd, log_evidence = models.regression_problem(rows=1_000, columns=10)
    report(
        "Regression, 10 correlated coefficients, 1,000 rows",
        models.regression(*data),
        log_evidence,
        lambda post: abs((post.mean("beta") - mean) / sd).max(),
    )
    report(
        "Which of two far-apart modes, in two dimensions",
        models.two_modes(2),
        0.0,
        lambda post: abs(post.prob(True) - 0.75) / (0.75 * 0.25) ** 0.5,
    )


if __name__ == "__main__":
    main()
