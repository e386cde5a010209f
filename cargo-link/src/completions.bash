
# Cargo's own completion passes a subcommand on only with bash-completion 2.12 or later, so stand in front of it.
if ! declare -F _cargo >/dev/null && declare -F _completion_loader >/dev/null; then
    _completion_loader cargo || true
fi
_cargo_or_link() {
    if [[ ${COMP_WORDS[1]} == link ]] && ((COMP_CWORD > 1)); then
        local COMP_WORDS=(cargo-link "${COMP_WORDS[@]:2}") COMP_CWORD=$((COMP_CWORD - 1))
        _cargo__link cargo-link "$2" "$3"
    elif declare -F _cargo >/dev/null; then
        _cargo "$@"
    fi
}
complete -F _cargo_or_link -o bashdefault -o default cargo
