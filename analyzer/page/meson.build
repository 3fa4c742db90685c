view_sources += files(
  'answer.cpp',
  'diff_page.cpp',
  'document.cpp',
  'ranks.cpp',
  'report_page.cpp',
  'site_list.cpp',
  'tables.cpp',
  'verdict.cpp',
)

# The scripts, in the order in which they run.
web = files(
  'web/page.html',
  'web/page.css',
  'web/dom.js',
  'web/numbers.js',
  'web/model.js',
  'web/table.js',
  'web/flame.js',
  'web/chart_paint.js',
  'web/view.js',
  'web/chart.js',
  'web/segments.js',
  'web/answer.js',
  'web/ranks.js',
  'web/header.js',
  'web/holders.js',
  'web/device_timeline.js',
  'web/report.js',
  'web/diff.js',
  'web/main.js',
)
analyzer_dependencies += declare_dependency(
  link_with: static_library(
    'page_template',
    custom_target(input: web, output: 'page_template.c', command: [python, files('assemble.py'), '@OUTPUT@', '@INPUT@']),
    override_options: ['unity=off'],
  ),
)
