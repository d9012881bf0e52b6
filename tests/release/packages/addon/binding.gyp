{
  "variables": {"cuhold_lib": "<!(node -p \"require('cuhold/paths').lib\")"},
  "targets": [{
    "target_name": "addon",
    "sources": ["addon.cpp"],
    "include_dirs": ["<!(node -p \"require('cuhold/paths').include\")"],
    "cflags_cc!": ["-fno-exceptions", "-fno-rtti"],
    "libraries": ["-L<(cuhold_lib)", "-lcuhold", "-Wl,-rpath,<(cuhold_lib)", "-Wl,-z,nodelete"],
  }],
}
