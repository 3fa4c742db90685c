# Completes gpumem's words in bash, with the bash-completion package. gpumem says what may come next.
_gpumem() {
  local cur prev words cword answer line
  _init_completion -n =: || return
  mapfile -t answer < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)

  if [[ ${answer[0]-} == program* ]]; then
    # bash has split the words at each = and :, and gpumem counted whole ones.
    COMP_WORDS=("${words[@]}") COMP_CWORD=$cword
    _command_offset "${answer[0]#program }"
    return
  fi
  [[ $cur != --*=* ]] || cur=${cur#*=}
  case ${answer[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
  esac
  for line in "${answer[@]:1}"; do
    [[ $line != "$cur"* ]] || COMPREPLY+=("${line%%$'\t'*}")
  done
}
complete -F _gpumem gpumem
