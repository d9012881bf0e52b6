build case.c -I"$ROOT/tests/harness" "$ROOT"/tests/harness/*.c
program=$PWD/case.c.out
name=$("$program" --list | awk '/^testing\// {print $1}')
cd "$ROOT" && "$program" "$name"
