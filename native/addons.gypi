{
  # The two addons, for the checkout's binding.gyp and for `loopscope build`.
  # CMakeLists.txt builds the same targets. Both take their sources from scripts/sources.mjs.
  "target_defaults": {
    # A Node that uses a shared libuv has uv.h in the last of these.
    "include_dirs": [".", "<!(node -p \"require('node-addon-api').include_dir\")", "<(node_root_dir)/include"],
    "defines": ["NAPI_VERSION=9", "NAPI_DISABLE_CPP_EXCEPTIONS", "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"],
    "cflags!": ["-O3", "-fno-omit-frame-pointer"],
    "cflags": ["-O2", "-fno-strict-aliasing", "-fvisibility=hidden", "-Wno-deprecated-declarations"],
    "cflags_cc!": ["-std=gnu++17"],
    "cflags_cc": ["-std=gnu++20"],
    # Hooks and wrapped tasks outlive any one worker, so the library must never be unloaded.
    "ldflags": ["-Wl,-z,nodelete"],
    "xcode_settings": {
      "CLANG_CXX_LANGUAGE_STANDARD": "gnu++20",
      "GCC_SYMBOLS_PRIVATE_EXTERN": "YES",
      "MACOSX_DEPLOYMENT_TARGET": "13.5"
    },
    "msvs_settings": {"VCCLCompilerTool": {"AdditionalOptions": ["/std:c++20"]}}
  },
  "targets": [
    {"target_name": "loopscope", "sources": ["<!@(node scripts/sources.mjs core)"]},
    {"target_name": "loopscope_v8", "sources": ["<!@(node scripts/sources.mjs v8)"]}
  ]
}
