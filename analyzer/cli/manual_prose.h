// What the manual pages say beyond the parser's table. A command needs no entry here.
#pragma once

#include <string_view>

namespace gpumem::cli {

// Each line of `description` is a paragraph, and each of `statuses` a status, a tab and its
// meaning.
struct Prose {
  std::string_view command;
  std::string_view description;
  std::string_view examples;
  std::string_view statuses = "0\tSuccess.\n2\tBad usage or input.";
};

inline constexpr Prose kProse[] = {
    {"gpumem",
     "gpumem tells how much GPU memory an unmodified CUDA program used, who held it at the peak, "
     "what leaked, and whether that got worse. Most work takes two commands: run records a program "
     "in a folder, which is called a capture, and report explains the capture. With --simulate, "
     "the program needs no GPU.",
     "gpumem run -o capture -- python train.py\ngpumem report capture\n"
     "gpumem check capture --max-peak 70GiB --max-leak 0",
     ""},
    {"run",
     "Runs PROGRAM, records the GPU memory of it and its children in a capture folder, and prints "
     "a summary to standard error. The options come before the program, which inherits the "
     "terminal, the descriptors and the signals.\n"
     "A gate makes the command fail if the run breaks it. The gates are those of gpumem check.",
     "gpumem run --html report.html -- python train.py\n"
     "gpumem run --simulate h100 --steps 5 -- python train.py\n"
     "gpumem run --max-peak 2GiB --max-leak 0 -- ./solver",
     "0\tThe program succeeded or was stopped by --steps or --timeout, and every gate passed.\n"
     "1\tThe program succeeded, and a figure is over its limit.\n"
     "3\tThe program succeeded, and a gate cannot judge the run.\n"
     "125\tgpumem itself failed.\n126\tThe program could not be run.\n"
     "127\tThe program was not found.\n128+N\tSignal N killed the program.\n"
     "other\tA program that fails gives its own status, which may be any of these."},
    {"report",
     "Says how much memory a run took, who held it at the peak, what leaked and what to change. "
     "The run need not have finished.",
     "gpumem report capture\ngpumem report capture --format html -o report.html"},
    {"check",
     "Judges each device of a recorded run by the gates that are given. A figure that equals its "
     "limit passes. What gpumem could not see never passes: it says why, and exits with 3.",
     "gpumem check capture --max-peak 70GiB --max-leak 0\n"
     "gpumem check capture --baseline memory.json --update-baseline\n"
     "gpumem check capture --baseline memory.json --tolerance 2%",
     "0\tEvery gate passed.\n1\tA figure is over its limit.\n2\tBad usage or input.\n"
     "3\tThe run cannot be judged."},
    {"diff", "Compares two runs, and names the sites whose bytes changed.",
     "gpumem diff before after"},
    {"estimate",
     "Makes a model of a job's memory from runs at two or more batch sizes, and predicts from it.",
     "gpumem estimate --from 2=run-2 --from 4=run-4 --batch 64"},
    {"fit",
     "Runs PROGRAM again and again, with a number in the place of a {name} among its arguments, to "
     "find the largest that fits. With --world-size {gpus} it finds the fewest GPUs.",
     "gpumem fit --simulate h100 -- python train.py --batch {batch}"},
    {"info", "Prints the current and peak bytes of a process that runs under gpumem.",
     "gpumem info GPU:0 --pid 4117"},
    {"control",
     "Resets the peaks of a process that runs under gpumem, or switches its placement log.",
     "gpumem control reset-peak GPU:0 --pid 4117\ngpumem control placement on --pid 4117"},
    {"doctor",
     "Runs probes that allocate known sizes by each route to the driver, and tells whether gpumem "
     "saw them all.",
     "gpumem doctor\ngpumem doctor --simulate h100",
     "0\tEvery byte was seen.\n1\tNot every byte was seen.\n2\tBad usage."},
    {"calibrate",
     "Measures what the simulator would otherwise assume of a card, and writes a profile.",
     "gpumem calibrate -o card.yaml\ngpumem run --simulate card.yaml -- python train.py",
     "0\tSuccess.\n1\tThere was no card to measure.\n2\tBad usage or input."},
    {"hollow",
     "Writes a checkpoint whose weights are all zero and take no disk, so that a model's memory "
     "can be measured without downloading it.",
     "gpumem hollow config.json -o hollow-model"},
    {"kernel",
     "Installs a Jupyter kernel that is profiled from its start. In a notebook that uses it, run "
     "%load_ext gpumem, and then begin a cell with %%gpumem to see its peak and what it left "
     "behind.",
     "gpumem kernel\ngpumem kernel --python .venv/bin/python --simulate h100"},
    {"preload-path",
     "Prints the library to preload where gpumem run cannot come before the program.",
     "LD_PRELOAD=$(gpumem preload-path) GPUMEM_OUTPUT=capture ./train"},
    {"completion",
     "Prints a script for the shell to read when it starts. In bash it needs the bash-completion "
     "package, and in zsh it comes after compinit.",
     "source <(gpumem completion bash)\nsource <(gpumem completion zsh)\n"
     "gpumem completion fish | source"},
};

// The kinds of value. A page explains those that its command takes.
inline constexpr std::pair<std::string_view, std::string_view> kValueKinds[] = {
    {"RUN", "A capture folder, or a report that was saved as JSON or YAML."},
    {"SIZE", "Such as 1048576, 512MiB, 1.5GiB or 2GB. GB is decimal; GiB and a bare G are binary."},
    {"DEVICE", "Such as GPU:0, cuda:0, 0 or a UUID."},
};

}  // namespace gpumem::cli
