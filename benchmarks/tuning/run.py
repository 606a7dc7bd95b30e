"""`rigloop tune` with its defaults on each case, scored in the true plant.

python benchmarks/tuning/run.py [NAME...] [--seeds S...] [--transitions N] [--verbose]
"""

import argparse
import statistics
import sys
import time

from cases import CASES, HERE

import rigloop


def measure(case, seed, transitions, verbose):
    began = time.process_time()
    controller = case.controller and HERE / case.controller
    try:
        policy = rigloop.tune(
            case.task, transitions, seed, controller=controller, progress=print if verbose else None
        )
    except rigloop.RunError as error:
        print(f"{case.name}, seed {seed}: {error}", file=sys.stderr)
        return -float("inf"), transitions, 0, time.process_time() - began, False
    seconds, account = time.process_time() - began, policy.report.details["tuning"]
    score = case.score(policy, seed)
    print(
        f"{case.name}, seed {seed}: {score:.4g} from {account['transitions']:,} transitions in "
        f"{account['rounds']} rounds, {account['failures']} failures, {seconds:.0f} CPU s, "
        f"{'fit' if account['fit'] else 'unfit'}",
        file=sys.stderr,
    )
    return score, account["transitions"], account["failures"], seconds, account["fit"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
parser.add_argument("--seeds", type=int, nargs="+", default=range(500, 510))
parser.add_argument("--transitions", type=int, help="in place of each case's own cap")
parser.add_argument("--verbose", action="store_true", help="show each round")
given = parser.parse_args()
rows = []
for case in map(CASES.__getitem__, given.names or CASES):
    cap = given.transitions or case.transitions
    runs = [measure(case, seed, cap, given.verbose) for seed in given.seeds]
    scores, steps, failures, seconds, fit = zip(*runs, strict=True)
    rows.append(
        f"| {case.name} | {case.mark:g} | {sum(s >= case.mark for s in scores)} of {len(runs)} "
        f"| {statistics.median(scores):.4g} | {sum(fit)} | {statistics.median(steps):,.0f} of "
        f"{cap:,} | {max(failures)} | {statistics.median(seconds):.0f}, {max(seconds):.0f} |"
    )
print("| plant | mark | passed | median score | called fit | median transitions ", end="")
print("| most failures | CPU s: median, most |", "|---" * 8 + "|", *rows, sep="\n")
