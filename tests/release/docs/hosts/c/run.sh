# SAMPLE cc square.c
run square.c # Again, with warnings as errors.
