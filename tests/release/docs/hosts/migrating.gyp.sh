# The packages/ cases build an addon with this file.
diff --ignore-blank-lines - "$ROOT/tests/release/packages/addon/binding.gyp" <<'END'
# SAMPLE target_name
END
