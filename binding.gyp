{
  # This file is not published: at a package's root, it would make npm compile at every install.
  "includes": ["native/addons.gypi"],
  "variables": {"with_tests%": "false"},
  "conditions": [
    ["with_tests=='true'", {"targets": [{"target_name": "test_addon", "sources": ["test/addon/test_addon.cc"]}]}],
    ["with_tests=='true' and OS=='linux'", {"targets": [{"target_name": "system_faults", "sources": ["test/addon/system_faults.cc"]}]}]
  ]
}
