"""The command line as a process of its own."""

import gc


def run() -> None:
    """The libraries make many objects and no garbage. Searching them, at the start and the end, only costs time."""
    gc.disable()
    from leastloss.cli import main

    gc.freeze()
    gc.enable()
    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
