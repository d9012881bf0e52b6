# The packages/ cases build an addon with this file.
diff --ignore-blank-lines - "$ROOT/tests/release/packages/addon/CMakeLists.txt" <<'END'
# SAMPLE CMAKE_JS_INC
END
