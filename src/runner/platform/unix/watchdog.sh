# Kills one command's process tree, unless told that the command ended by itself.
# Standard input brings the command's process id, then "done". If it closes first, the runner has
# cancelled the command or has died. Standard output is the reading end of the command's pipe: holding it
# keeps the command from dying of SIGPIPE, and scattering its children, before they have been found.
trap '' HUP INT TERM
read -r root && [ "$root" != "done" ] || exit 0
read -r _ && exit 0

# Prints each process's id and its parent's.
family() {
    if [ -r /proc/self/status ]; then
        grep -s '^PPid:' /proc/[0-9]*/status | tr -cs '0-9' ' '
    else
        ps -A -o pid= -o ppid=
    fi
}

# A stopped process cannot fork, so the search ends. The count covers those that this account may not stop.
kill -s STOP -- "-$root"
tree=" $root " searched='' passes=0
while [ "$tree" != "$searched" ] && [ "$passes" -lt 50 ]; do
    searched=$tree passes=$((passes + 1))
    # shellcheck disable=SC2046 # Each id is a word.
    set -- $(family)
    while [ $# -ge 2 ]; do
        case $tree in
            *" $1 "*) ;;
            *" $2 "*) kill -s STOP "$1"; tree="$tree$1 " ;;
        esac
        shift 2
    done
done
# shellcheck disable=SC2086
kill -s KILL -- $tree "-$root"
