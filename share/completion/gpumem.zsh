#compdef gpumem
# Completes gpumem's words in zsh. gpumem says what may come next.
_gpumem() {
  local program=${(Q)words[1]} line
  local -a answer offers
  answer=("${(@f)$("${program/#\~/$HOME}" --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")

  if [[ $answer[1] == program* ]]; then
    shift ${answer[1]#program } words
    (( CURRENT -= ${answer[1]#program } ))
    _normal
    return
  fi
  compset -P 1 '--*='
  for line in $answer[2,-1]; do
    offers+=("${${line%$'\t'}/$'\t'/:}")
  done
  case $answer[1] in
    files) _files ;;
    folders) _path_files -/ ;;
    *) _describe gpumem offers ;;
  esac
}

# Found in fpath, this file is the function's body. Otherwise it is being sourced.
if [[ $funcstack[1] == _gpumem && $zsh_eval_context[-1] != file ]]; then
  _gpumem "$@"
else
  compdef _gpumem gpumem
fi
