"""How long does the first run after installing spend compiling?

`leastloss demo` is run with an empty cache of kernels, and then again. It must print the same both times. There
is one turn, and one size.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import harness

MOST_SECONDS = 30


def main(cache):
    (cold, first), (warm, second) = (
        harness.timed(lambda: harness.leastloss("demo", NUMBA_CACHE_DIR=cache)) for _ in range(2)
    )
    kernels, compiling = len(list(Path(cache).rglob("*.nbc"))), cold - warm
    print(f"  First run {cold:.1f} s, second {warm:.1f} s: {compiling:.1f} s for {kernels} kernels", end="  ")
    print(harness.verdict(f"{MOST_SECONDS} or less", compiling <= MOST_SECONDS))
    says_so = "compil" in first.stderr.lower() and "compil" not in second.stderr.lower()
    print(" ", harness.verdict("of saying so, the first time only", says_so))
    harness.check(first.stdout == second.stdout, "the two runs print different things")


if __name__ == "__main__":
    harness.start(harness.parser(__doc__))
    with TemporaryDirectory() as name:
        main(name)
