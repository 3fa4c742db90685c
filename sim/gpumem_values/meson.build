foreach file : [
  '__init__.py', 'choices.py', 'collectives.py', 'compute.py', 'driver.py', 'following.py',
  'operators.py', 'reads.py', 'rules.py', 'shadows.py', 'signature.py', 'stand_ins.py',
  'pinned.py', 'triton_interpreter.py', 'triton_ir.py', 'triton_kernels.py', 'triton_memory.py',
  'world.py', 'world_checks.py', 'world_groups.py', 'world_host.py', 'world_imports.py',
  'world_launcher.py', 'world_operators.py', 'world_store.py',
]
  import('fs').copyfile(file, install: true, install_dir: private_libdir / 'sim/gpumem_values')
endforeach
