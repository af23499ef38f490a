"""`lwj completion`. The scripts know no option: at each Tab they ask this command, so they never go stale."""

from lwj.kinds import Choice
from lwj.options import Option
from lwj_cmd import completer
from lwj_cmd.command import INSTANCES, Given, command
from lwj_cmd.commands import LWJ
from lwj_cmd.terminal import say

_BASH = r"""
_lwj_complete() {
    local word previous='' typed=() answer=()
    # Bash makes three words of name=value, and replaces only the value.
    for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        if [[ $word == = || $previous == = ]]; then
            typed[${#typed[@]} - 1]+=$word
        else
            typed+=("$word")
        fi
        previous=$word
    done
    word=${typed[${#typed[@]} - 1]}
    mapfile -t answer < <(command lwj completion bash -- "${typed[@]}" 2>/dev/null)
    COMPREPLY=("${answer[@]:1}")
    COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
    [[ $word == *=* ]] && COMPREPLY=("${COMPREPLY[@]#"${word%=*}="}")
    case ${answer[0]-} in
    commands) mapfile -t COMPREPLY < <(compgen -c -- "${word##*=}") ;;
    folders) compopt -o dirnames ;;
    files) compopt -o default ;;
    esac
}
complete -F _lwj_complete lwj wreckrun kvs
"""
_ZSH = r"""
_lwj_complete() {
    local -a answer choices
    answer=("${(@f)$(command lwj completion zsh -- "${(@Q)words[1,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
    [[ $answer[1] == words ]] || compset -P 1 '--*='
    case $answer[1] in
    commands) _command_names -e ;;
    folders) _files -/ ;;
    files) _files ;;
    *)
        choices=("${(@)${(@)answer[2,-1]//:/\\:}/$'\t'/:}")
        _describe lwj choices
        ;;
    esac
}
(( $+functions[compdef] )) || { autoload -U compinit && compinit -i; }
compdef _lwj_complete lwj wreckrun kvs
"""
_FISH = r"""
function __lwj_complete
    set -l word (commandline -ct)
    set -l answer (command lwj completion fish -- (commandline -opc) "$word" 2>/dev/null)
    switch "$answer[1]"
        case commands
            complete -C "$word"
        case folders
            __fish_complete_directories "$word"
        case files
            # This is no command, so fish offers files, also after an option's equals sign.
            complete -C "__lwj_no_command $word"
        case words
            string join \n -- $answer[2..-1]
    end
end
for name in lwj wreckrun kvs
    complete -c $name -f -a '(__lwj_complete)'
end
"""
SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}
_SHELL = Option("shell", "whose script", Choice(*SCRIPTS))


@command(
    f"{'|'.join(SCRIPTS)} [WORDS...]",
    section=INSTANCES,
    examples={
        'eval "$(lwj completion bash)"': "For ~/.bashrc",
        'eval "$(lwj completion zsh)"': "For ~/.zshrc",
        "lwj completion fish | source": "For ~/.config/fish/config.fish",
    },
)
def main(given: Given) -> None:
    """Print a script that makes a shell complete lwj, wreckrun and kvs.

    Put one of the examples in the shell's start-up file. The script passes the WORDS typed so far, to
    learn what may follow.
    """
    shell, *words = given.operands
    script = SCRIPTS[_SHELL.parse(shell, "SHELL")]
    if len(words) < 2:
        say(script.strip())
        return
    offer = completer.offer(LWJ, words)
    if isinstance(offer, str):
        say(offer)
    else:
        say("\n".join(["words", *(f"{word}\t{meaning}".rstrip("\t") for word, meaning in offer.items())]))
