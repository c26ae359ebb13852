"""`python -m agent` is `nearfar`."""

from agent.cli.main import main

main()
