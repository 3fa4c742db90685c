# Completes gpumem's words in fish. gpumem says what may come next.
function __gpumem_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    command -q $program; or return
    set -l answer ($program --complete $words "$typed" 2>/dev/null)

    set -l flag (string match -r -- '^--[^=]*=' "$typed")
    set -l value (string replace -r -- '^--[^=]*=' '' "$typed")
    set -l offers $answer[2..-1]
    switch "$answer[1]"
        case 'program *'
            set -l start (string split ' ' $answer[1])[2]
            set -l before (string escape -- $words)
            complete --do-complete=(string join ' ' -- $before[$start..-1] "$typed")
        case files
            set offers (__fish_complete_path "$value")
        case folders
            set offers (__fish_complete_directories "$value" '')
    end
    string join \n -- "$flag"$offers
end
complete --command gpumem --no-files --arguments '(__gpumem_complete)'
