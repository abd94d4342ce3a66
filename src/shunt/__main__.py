"""The `shunt` command."""


def main() -> None:
    from shunt.cli.app import app

    app(prog_name="shunt")


if __name__ == "__main__":
    main()
