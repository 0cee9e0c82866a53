"""`python -m facerec_cli` runs the command."""

from .cli.main import main

main()
