"""Print docs/cli.md from the commands' own help. `make docs` runs this."""

import click

from facerec_cli.cli.main import COMMANDS, facerec

root = click.Context(facerec, info_name="facerec", terminal_width=80, **facerec.context_settings)
print("# Commands\n\nGenerated from `--help` by `make docs`. [output.md](output.md) describes what")
print(f"the commands print, and their exit codes.\n\n```text\n{root.get_help()}\n```")
for name in COMMANDS:
    context = click.Context(facerec.get_command(root, name), root, name)
    print(f"\n## {name}\n\n```text\n{context.get_help()}\n```")
