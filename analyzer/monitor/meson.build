light_sources += files(
  'http_server.cpp',
  'info_json.cpp',
  'prometheus.cpp',
  'screen.cpp',
  'terminal.cpp',
  'top_view.cpp',
)
