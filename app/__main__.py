"""Starts the program. It imports nothing slow before Ctrl-C is taken care of."""

import os
import signal


def main() -> None:
    # Until a command runs there is nothing to save, and an interrupted import prints a traceback.
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_default:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from maskscope.app import cli

    try:
        if is_default:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        cli.main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
