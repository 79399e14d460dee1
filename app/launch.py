"""The `uncertainty-lab` command."""

import argparse
from pathlib import Path

from uncertainty_lab.runtime import process


def _port(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port: give a whole number from 1 to 65535")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="uncertainty-lab", description="Serve the Uncertainty Lab app.")
    parser.add_argument("--port", type=_port, help="default: 8501, or the next free one")
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser tab")
    parser.add_argument("--classroom", action="store_true", help="compute the whole gallery beforehand")
    args = parser.parse_args()
    if args.classroom:
        process.classroom_mode.set()

    options = [f"--server.address={args.host}", "--server.fileWatcherType=none"]
    if args.port:
        options.append(f"--server.port={args.port}")
    if args.no_browser:
        options.append("--server.headless=true")

    process.use_one_heap()  # before Streamlit starts its threads
    from streamlit.web.cli import main as streamlit

    streamlit(["run", str(Path(__file__).with_name("main.py")), *options], prog_name="streamlit")


if __name__ == "__main__":
    main()
