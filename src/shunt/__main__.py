"""The `shunt` command."""

import sys


def main() -> None:
    # An agent waits for its hook on every turn, so the hook skips loading the rest of the command line.
    if sys.argv[1:] == ["hook"]:
        from shunt.cli.hook import forward

        forward()
        return
    from shunt.cli.app import app

    app(prog_name="shunt")


if __name__ == "__main__":
    main()
