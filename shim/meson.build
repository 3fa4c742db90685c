# What the unit tests can run without a driver.
shim_core_sources = files(
  'ledger/array_size.cpp',
  'ledger/declarations.cpp',
  'ledger/ledger.cpp',
  'ledger/limit.cpp',
  'ledger/pool_blocks.cpp',
  'ledger/pool_totals.cpp',
  'record/destination.cpp',
  'record/keeper.cpp',
  'record/log_writer.cpp',
  'record/mapping.cpp',
  'record/placement_printer.cpp',
  'record/publisher.cpp',
  'record/recorder.cpp',
  'record/summary_writer.cpp',
  'scopes/scope_name.cpp',
  'scopes/scopes.cpp',
  'stacks/frame_rule.cpp',
  'stacks/known_walks.cpp',
  'stacks/walker.cpp',
)

shim_sources = files(
  'api/api.cpp',
  'api/nvtx.cpp',
  'frameworks/cupy.cpp',
  'frameworks/generation.cpp',
  'frameworks/ggml.cpp',
  'frameworks/helper.cpp',
  'frameworks/jax.cpp',
  'frameworks/jax_calls.cpp',
  'frameworks/jax_pool.cpp',
  'frameworks/jax_symbols.cpp',
  'frameworks/kokkos.cpp',
  'frameworks/module_calls.cpp',
  'frameworks/operators.cpp',
  'frameworks/pool_hooks.cpp',
  'frameworks/pytorch.cpp',
  'frameworks/rmm.cpp',
  'frameworks/tensor_uses.cpp',
  'frameworks/tensorflow.cpp',
  'frameworks/unseen.cpp',
  'hooks/array.cpp',
  'hooks/capacity.cpp',
  'hooks/context.cpp',
  'hooks/copy.cpp',
  'hooks/dlsym.cpp',
  'hooks/dlsym_entry.S',
  'hooks/exec.cpp',
  'hooks/graph.cpp',
  'hooks/graph_steps.cpp',
  'hooks/hook.cpp',
  'hooks/import.cpp',
  'hooks/launch.cpp',
  'hooks/launch_count.cpp',
  'hooks/memory.cpp',
  'hooks/module.cpp',
  'hooks/name_clash.cpp',
  'hooks/pool.cpp',
  'hooks/pool_reserve.cpp',
  'hooks/resolver.cpp',
  'hooks/stream.cpp',
  'hooks/uses.cpp',
  'hooks/virtual_memory.cpp',
  'hooks/whereabouts.cpp',
  'hooks/wrappers.cpp',
  'layers/kv_cache.cpp',
  'layers/layer_table.cpp',
  'layers/phases.cpp',
  'layers/torch_library.cpp',
  'layers/torch_tensors.cpp',
  'loader/bypass.cpp',
  'loader/driver.cpp',
  'process/caller.cpp',
  'process/departure.cpp',
  'process/lifecycle.cpp',
  'process/lineage.cpp',
  'process/process.cpp',
  'process/program_file.cpp',
  'process/scope_calls.cpp',
  'process/settings.cpp',
  'process/thread_start.cpp',
  'process/thread_state.cpp',
  'stacks/code_deaths.cpp',
  'stacks/cpython.cpp',
  'stacks/makers.cpp',
  'stacks/modules.cpp',
  'stacks/python_table.cpp',
  'stacks/stack_table.cpp',
  'stacks/unwinder.cpp',
)

# The shim is linked as C with no undefined symbol, so a use of the C++ library does not build.
shim_arguments = [
  '-fno-exceptions',
  '-fno-rtti',
  '-fno-threadsafe-statics',
  '-ftls-model=initial-exec',
  '-U_GLIBCXX_ASSERTIONS',
]

shim_core = static_library(
  'shim_core', shim_core_sources,
  include_directories: [root, include],
  dependencies: cuda13,
  cpp_args: shim_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=off'],
  build_by_default: false,
)

# scripts/sanitize preloads an instrumented shim into plain programs, so it has to bring its runtime.
sanitizer_runtime = []
if get_option('fuzz')
  runtimes = run_command(meson.get_compiler('c'), '-print-resource-dir', check: true).stdout().strip()
  sanitizer_runtime = ['-shared-libasan', '-Wl,-rpath,' + runtimes / 'lib/linux']
endif

shim = shared_library(
  'gpumem', shim_core_sources, shim_sources,
  custom_target(
    input: ['frameworks/helper.py', 'frameworks/kv_caches.py', 'frameworks/variables.py', 'frameworks/compiled.py'],
    output: 'helper_source.cpp',
    command: [python, files('frameworks/embed.py'), '@INPUT@', '@OUTPUT@'],
  ),
  cpp_pch: 'precompiled/common.h',
  # The last is for editors, which cannot read GCC's form of that header.
  include_directories: [root, include, 'precompiled'],
  dependencies: [cuda13, cuda_tools, dl, threads],
  cpp_args: shim_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  link_language: 'c',
  # The path from a hook to the log crosses three files. Compiled as one, their private functions
  # would overload each other.
  override_options: ['unity=off'] + (get_option('fuzz') ? [] : ['b_lto=true', 'optimization=3']),
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    '-Wl,-Bsymbolic',
    # Lazy binding would save all vector registers on a thread stack that may be tiny.
    '-Wl,-z,now',
    '-Wl,-z,nodelete',
    # For its demangler, which is plain C.
    '-l:libsupc++.a',
  ] + sanitizer_runtime,
  link_depends: 'exports.map',
  install: true,
  install_dir: private_libdir,
)

# The API is a header, which finds the shim at run time.
headers = install_root / get_option('includedir')
install_data('../include/gpumem/gpumem.h', install_dir: headers / 'gpumem')

# Not Meson's pkgconfig module, whose file meson-python cannot place in a wheel.
pc_folder = install_root / 'share/pkgconfig'
pc_to_headers = import('fs').relative_to(get_option('prefix') / headers, get_option('prefix') / pc_folder)
foreach name, folder : {
  'gpumem.pc': '${pcfiledir}/' + pc_to_headers,
  'gpumem-uninstalled.pc': meson.project_source_root() / 'include',
}
  configure_file(
    input: 'gpumem.pc.in',
    output: name,
    configuration: {'headers': folder, 'version': meson.project_version()},
    install: name == 'gpumem.pc',
    install_dir: pc_folder,
  )
endforeach
