"""Print a completion script for bash or zsh.

example:
  eval "$(mpiqueues completion bash)"
"""

from __future__ import annotations

import argparse

from . import main

SCRIPT = """_mpiqueues() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} words=
    case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} $word" in
{cases}
    esac
    [ "$COMP_CWORD" = 1 ] && words="{commands} --help --version"
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _mpiqueues mpiqueues"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))


def run(arguments: argparse.Namespace) -> int:
    cases = []
    for name in main.COMMANDS:
        parser = argparse.ArgumentParser()
        main.load(name).configure(parser)
        for action in (action for action in parser._actions if action.choices):
            after = action.option_strings[0] if action.option_strings else name
            cases.append(f'"{name} {after} "*) words="{" ".join(action.choices or ())}" ;;')
        cases.append(f'"{name} "*" -"*) words="{" ".join(parser._option_string_actions)}" ;;')
    if arguments.shell == "zsh":
        print("autoload -U +X bashcompinit && bashcompinit")
    print(SCRIPT.format(cases="\n".join(" " * 8 + case for case in cases), commands=" ".join(main.COMMANDS)))
    return 0
