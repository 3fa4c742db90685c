analyzer_sources += files(
  'device.cpp',
  'http_server.cpp',
  'info_json.cpp',
  'live_process.cpp',
  'prometheus.cpp',
  'screen.cpp',
  'snapshot.cpp',
  'terminal.cpp',
  'top_view.cpp',
)
