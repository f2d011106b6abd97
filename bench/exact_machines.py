"""Default training on machine lines, against the optimum: `python -m bench.exact_machines`."""

import click

import fastndp

_EXACT_UP_TO = 5  # machines; longer lines are simulated


def _gap(
    model: fastndp.Machines, policy: fastndp.Policy, optimum: fastndp.Policy, cost: float
) -> str:
    if model.machines <= _EXACT_UP_TO:
        return f"{abs(fastndp.exact_cost(model, policy) / cost - 1):.2%}"
    mean, se = fastndp.compare(model, policy, optimum, paths=200).difference
    return f"{mean / cost:.2%} ± {se / cost:.2%}"


@click.command()
@click.argument("lengths", nargs=-1, type=int)
@click.option("--seeds", default=5, show_default=True, help="Train on seeds 1 to this.")
def main(lengths: tuple[int, ...], seeds: int) -> None:
    """Print a table row for each length of line: the optimum, then each policy's gap to it."""
    for length in lengths or (2, 3, 4, 5, 8, 9):
        model = fastndp.Machines(machines=length)
        best = fastndp.solve(model)
        policies = [fastndp.train(model, seed=seed + 1).policy for seed in range(seeds)]
        gaps = [
            _gap(model, p, best.policy, best.cost) for p in (fastndp.baseline(model), *policies)
        ]
        click.echo(f"| {length} | {best.cost:.6f} | {' | '.join(gaps)} |")


if __name__ == "__main__":
    main()
